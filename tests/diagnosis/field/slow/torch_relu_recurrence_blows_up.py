"""A recurrent classifier with ReLU in place of tanh, and weights drawn a little too large.
Nothing bounds the state, and the gradient grows by many orders over the sequence.
Modelled on AlexanderVNikitin/tsgm#59.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "exploding-gradient"
ADVICE = r"tanh|orthogonal|spectral|initiali[sz]|normali[sz]|clip|scale|truncat"


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.inputs = nn.Linear(3, 32)
        self.w_hh = nn.Parameter(0.4 * torch.randn(32, 32))
        self.head = nn.Linear(32, 2)


def make_args():
    torch.manual_seed(0)
    return Recurrent(), torch.randn(60, 8, 3), torch.randint(2, (8,))


def broken(model, series, labels):
    h = series.new_zeros(8, 32)
    for x in series:
        h = torch.relu(model.inputs(x) + h @ model.w_hh)  # <- here
    return F.cross_entropy(model.head(h), labels)


def fixed(model, series, labels):
    h = series.new_zeros(8, 32)
    w_hh = 0.5 * model.w_hh
    for x in series:
        h = torch.tanh(model.inputs(x) + h @ w_hh)
    return F.cross_entropy(model.head(h), labels)
