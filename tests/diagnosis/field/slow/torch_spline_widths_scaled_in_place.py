"""A coupling layer that slices its conditioner's output and rescales one slice in place.
The conditioner ends in a ReLU, which saved that output, so backward raises.
Modelled on bayesiains/nflows#89.
"""

import math

import torch
from torch import nn

KIND = "backward-error"
ADVICE = r"out.of.place|clone|x = x /|new tensor|not in.place"


def make_args():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 16), nn.ReLU())
    return net, torch.randn(24, 3), torch.randint(4, (24, 2, 1))


def negative_log_slope(widths, heights, bins):
    return (widths.log_softmax(-1) - heights.log_softmax(-1)).gather(-1, bins).mean()


def broken(net, context, bins):
    raw = net(context).reshape(24, 2, 8)
    widths, heights = raw[..., :4], raw[..., 4:]
    widths /= math.sqrt(32)  # <- here
    return negative_log_slope(widths, heights, bins)


def fixed(net, context, bins):
    raw = net(context).reshape(24, 2, 8)
    widths, heights = raw[..., :4], raw[..., 4:]
    widths = widths / math.sqrt(32)
    return negative_log_slope(widths, heights, bins)
