"""The critic's loss in WGAN-GP, ported from TensorFlow.
The inner gradient is taken without create_graph, so the penalty is a constant to the optimiser.
Modelled on igul222/improved_wgan_training#18.
"""

import torch
from torch import nn

KIND = "lost-gradient"
ADVICE = r"create_graph"


def make_args():
    torch.manual_seed(0)
    critic = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 1, bias=False))
    return critic, torch.randn(32, 2) + 1, torch.randn(32, 2), torch.rand(32, 1)


def broken(critic, real, fake, mix):
    between = (mix * real + (1 - mix) * fake).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, retain_graph=True)  # <- here
    penalty = (slope.norm(2, dim=1) - 1).square().mean()
    return critic(fake).mean() - critic(real).mean() + 10 * penalty


def fixed(critic, real, fake, mix):
    between = (mix * real + (1 - mix) * fake).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty = (slope.norm(2, dim=1) - 1).square().mean()
    return critic(fake).mean() - critic(real).mean() + 10 * penalty
