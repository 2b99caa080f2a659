"""LoRA on a frozen layer. B starts at zero by design, so A has no gradient on the first step."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(16, 16).requires_grad_(False)
        self.lora_a = nn.Parameter(torch.randn(4, 16) / 4)
        self.lora_b = nn.Parameter(torch.zeros(16, 4))

    def forward(self, x):
        return self.base(x) + 2.0 * x @ self.lora_a.T @ self.lora_b.T


def make_args():
    torch.manual_seed(0)
    model = nn.Sequential(Adapted(), nn.GELU(), Adapted(), nn.LayerNorm(16), nn.Linear(16, 4))
    return model, torch.randn(20, 16), torch.randint(4, (20,))


def fixed(model, x, labels):
    return F.cross_entropy(model(x), labels)
