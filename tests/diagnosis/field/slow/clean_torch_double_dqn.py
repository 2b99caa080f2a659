"""Double DQN, with a separate target network, an argmax that only selects, and matching columns."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


def make_args():
    torch.manual_seed(0)
    online, target = (
        nn.Sequential(nn.Linear(5, 24), nn.ReLU(), nn.Linear(24, 3)) for _ in range(2)
    )
    batch = {
        "state": torch.randn(32, 5),
        "action": torch.randint(3, (32, 1)),
        "reward": torch.randn(32, 1),
        "next": torch.randn(32, 5),
        "done": (torch.rand(32, 1) < 0.1).float(),
    }
    return online, target, batch


def fixed(online, target, batch):
    with torch.no_grad():
        best = online(batch["next"]).argmax(1, keepdim=True)
        future = target(batch["next"]).gather(1, best)
        goal = batch["reward"] + 0.99 * (1 - batch["done"]) * future
    return F.smooth_l1_loss(online(batch["state"]).gather(1, batch["action"]), goal)
