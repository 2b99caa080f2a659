"""A plain network of twenty sigmoid layers.
The gradient shrinks about sevenfold at each, and the early layers do not train.
Modelled on the vanishing gradients notebook in github.com/juebrauer/code_jb.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "vanishing-gradient"
ADVICE = r"residual|skip|relu|gelu|silu|normali[sz]|initiali[sz]|non.?saturat"


def make_args():
    torch.manual_seed(0)
    hidden = nn.ModuleList(nn.Linear(32, 32) for _ in range(20))
    net = nn.ModuleDict({"hidden": hidden, "out": nn.Linear(32, 1)})
    return net, torch.randn(16, 32), torch.randn(16, 1)


def broken(net, x, y):
    for layer in net["hidden"]:
        x = torch.sigmoid(layer(x))  # <- here
    return F.mse_loss(net["out"](x), y)


def fixed(net, x, y):
    for layer in net["hidden"]:
        x = x + 0.2 * F.gelu(layer(x))
    return F.mse_loss(net["out"](x), y)
