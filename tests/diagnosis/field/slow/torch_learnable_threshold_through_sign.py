"""Enhance features wherever a difference map exceeds a learnable threshold.
The mask is made with sign, so the threshold never changes although the rest trains.
Modelled on Hiyuur/SR-TOD#5.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "lost-gradient"
ADVICE = r"sigmoid|tanh|smooth|soft|straight.through|surrogate"


class Enhancer(nn.Module):
    def __init__(self):
        super().__init__()
        self.threshold = nn.Parameter(torch.tensor(0.3))
        self.features = nn.Conv2d(3, 6, 3, padding=1)
        self.head = nn.Conv2d(6, 1, 1)

    def forward(self, image, mask):
        return self.head(F.silu(self.features(image)) * (1 + mask))


def make_args():
    torch.manual_seed(0)
    objects = (torch.rand(2, 1, 12, 12) < 0.2).float()
    return Enhancer(), torch.rand(2, 3, 12, 12), torch.rand(2, 1, 12, 12), objects


def broken(model, image, difference, objects):
    mask = (torch.sign(difference - model.threshold) + 1) * 0.5  # <- here
    return F.binary_cross_entropy_with_logits(model(image, mask), objects)


def fixed(model, image, difference, objects):
    mask = torch.sigmoid(10 * (difference - model.threshold))
    return F.binary_cross_entropy_with_logits(model(image, mask), objects)
