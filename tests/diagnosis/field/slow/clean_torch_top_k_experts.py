"""A sparse mixture of experts with top-2 routing and a load-balancing loss."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(8, 4, bias=False)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 16), nn.SiLU(), nn.Linear(16, 8)) for _ in range(4)
        )


def make_args():
    torch.manual_seed(0)
    return Sparse(), torch.randn(40, 8), torch.randn(40, 8)


def fixed(model, x, y):
    probs = model.router(x).softmax(-1)
    weights, chosen = probs.topk(2, dim=-1)
    weights = weights / weights.sum(-1, keepdim=True)
    out = torch.zeros_like(x)
    for e, expert in enumerate(model.experts):
        token, slot = torch.where(chosen == e)
        out.index_add_(0, token, expert(x[token]) * weights[token, slot, None])
    load = F.one_hot(chosen, 4).to(x.dtype).mean((0, 1))
    return F.mse_loss(x + out, y) + 0.04 * (load * probs.mean(0)).sum()
