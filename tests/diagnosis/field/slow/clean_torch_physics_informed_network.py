"""A physics-informed network for the heat equation, with inner derivatives kept in the graph."""

import math

import torch
from torch import nn

KIND = None
broken = None


def make_args():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(2, 20), nn.Tanh(), nn.Linear(20, 20), nn.Tanh(), nn.Linear(20, 1))
    return net, torch.rand(64, 1), torch.rand(64, 1)


def derivative(u, x):
    return torch.autograd.grad(u, x, torch.ones_like(u), create_graph=True)[0]


def fixed(net, x, t):
    initial = net(torch.cat([x, torch.zeros_like(t)], 1)) - torch.sin(math.pi * x)
    x, t = x.clone().requires_grad_(), t.clone().requires_grad_()
    u = net(torch.cat([x, t], 1))
    residual = derivative(u, t) - 0.1 * derivative(derivative(u, x), x)
    return residual.square().mean() + initial.square().mean()
