"""Turn rotation matrices into quaternions, with one formula for each sign of the trace.
For a half turn the formula that is not chosen takes the root of zero, and spoils the gradient.
Modelled on kornia/kornia#1653.
"""

import torch

KIND = "nonfinite-gradient"
ADVICE = (
    r"\beps|clamp|(double|inner|second|safe).{0,20}where|where.{0,80}(input|argument|before"
    r"|safe)|safe (value|input)|1e-"
)


def make_args():
    small_turn = torch.tensor([[1.0, 0.0, 0.0], [0.0, 0.8, -0.6], [0.0, 0.6, 0.8]])
    half_turn = torch.diag(torch.tensor([1.0, -1.0, -1.0]))
    return torch.stack([small_turn, half_turn]), torch.tensor([0.5, 0.5, 0.5, 0.5])


def assemble(r, trace, sw, sx):
    a, b, c = r[:, 2, 1] - r[:, 1, 2], r[:, 0, 2] - r[:, 2, 0], r[:, 1, 0] - r[:, 0, 1]
    xy, xz = r[:, 0, 1] + r[:, 1, 0], r[:, 0, 2] + r[:, 2, 0]
    by_w = torch.stack([sw * sw / 4, a, b, c], 1) / (sw[:, None] + 1e-8)
    by_x = torch.stack([a, sx * sx / 4, xy, xz], 1) / (sx[:, None] + 1e-8)
    return torch.where(trace[:, None] > 0, by_w, by_x)


def broken(r, wanted):
    trace = r[:, 0, 0] + r[:, 1, 1] + r[:, 2, 2]
    sw = torch.sqrt(trace + 1.0) * 2.0  # <- here
    sx = torch.sqrt(1.0 + 2 * r[:, 0, 0] - trace) * 2.0
    return (assemble(r, trace, sw, sx) - wanted).square().sum()


def fixed(r, wanted):
    trace = r[:, 0, 0] + r[:, 1, 1] + r[:, 2, 2]
    sw = torch.sqrt((trace + 1.0).clamp(min=0.1)) * 2.0
    sx = torch.sqrt((1.0 + 2 * r[:, 0, 0] - trace).clamp(min=0.1)) * 2.0
    return (assemble(r, trace, sw, sx) - wanted).square().sum()
