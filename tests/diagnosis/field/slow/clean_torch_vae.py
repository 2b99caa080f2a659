"""A variational autoencoder with reparameterised sampling and a sigmoid decoder under BCELoss."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


def make_args():
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(36, 24), nn.ReLU(), nn.Linear(24, 8))
    decoder = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 36), nn.Sigmoid())
    return nn.ModuleDict({"encoder": encoder, "decoder": decoder}), torch.rand(16, 36).round()


def fixed(vae, pixels):
    mean, log_var = vae["encoder"](pixels).chunk(2, dim=1)
    z = torch.distributions.Normal(mean, (0.5 * log_var).exp()).rsample()
    error = F.binary_cross_entropy(vae["decoder"](z), pixels, reduction="sum")
    return (error - 0.5 * (1 + log_var - mean.square() - log_var.exp()).sum()) / len(pixels)
