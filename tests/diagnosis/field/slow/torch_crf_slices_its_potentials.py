"""The partition function of a linear-chain CRF with a potential for every position.
Each step slices the whole tensor of potentials, and the slices dominate backward.
Modelled on pytorch/pytorch#9701.
"""

import torch
from torch import nn

KIND = "indexed-loop"
ADVICE = r"unbind|split|chunk"


def make_args():
    torch.manual_seed(0)
    return nn.Linear(8, 16 * 16), torch.randn(6, 200, 8)


def broken(scorer, words):
    potentials = scorer(words).view(6, 200, 16, 16)
    alpha = words.new_zeros(6, 16)
    for t in range(200):
        edge = potentials[:, t, :, :]  # <- here
        alpha = torch.logsumexp(alpha.unsqueeze(2) + edge, dim=1)
    return alpha.logsumexp(1).mean() / 200


def fixed(scorer, words):
    potentials = scorer(words).view(6, 200, 16, 16)
    alpha = words.new_zeros(6, 16)
    for edge in potentials.unbind(1):
        alpha = torch.logsumexp(alpha.unsqueeze(2) + edge, dim=1)
    return alpha.logsumexp(1).mean() / 200
