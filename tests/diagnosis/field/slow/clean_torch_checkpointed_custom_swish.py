"""Checkpointed blocks with dropout and a memory-saving Swish whose backward is right."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

KIND = None
broken = None


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        s = x.sigmoid()
        return grad * s * (1 + x * (1 - s))


def make_args():
    torch.manual_seed(0)
    return (
        nn.ModuleList(nn.Linear(12, 12) for _ in range(5)),
        torch.randn(24, 12),
        torch.randn(24, 12),
    )


def block(layer, h):
    return h + F.dropout(Swish.apply(layer(F.layer_norm(h, (12,)))), 0.1)


def fixed(layers, x, y):
    for layer in layers:
        x = checkpoint(block, layer, x, use_reentrant=False)
    return F.huber_loss(x, y)
