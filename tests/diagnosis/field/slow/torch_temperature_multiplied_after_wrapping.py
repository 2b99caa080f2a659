"""A CLIP head that multiplies its temperature by the initial value outside nn.Parameter.
The product is a plain tensor, so the temperature is never optimised.
Modelled on a line proposed in openai/CLIP#46.
The cure is to multiply inside nn.Parameter, so there is no fixed function for the same arguments.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

KIND = "unregistered-parameter"
ADVICE = r"nn\.Parameter|register_parameter"
fixed = None


class Clip(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Linear(12, 8)
        self.text = nn.Linear(10, 8)
        self.logit_scale = nn.Parameter(torch.ones([])) * math.log(1 / 0.07)  # <- here

    def forward(self, images, texts):
        a, b = F.normalize(self.image(images), dim=1), F.normalize(self.text(texts), dim=1)
        return self.logit_scale.exp() * a @ b.T  # <- here


def make_args():
    torch.manual_seed(0)
    return Clip(), torch.randn(16, 12), torch.randn(16, 10)


def broken(model, images, texts):
    return F.cross_entropy(model(images, texts), torch.arange(16))
