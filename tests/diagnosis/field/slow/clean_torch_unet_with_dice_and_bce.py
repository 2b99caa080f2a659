"""A tiny U-Net. BCE takes the logits and Dice takes their sigmoid, each as it should."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU())
        self.out = nn.Conv2d(16, 1, 3, padding=1)

    def forward(self, x):
        skip = self.down(x)
        up = F.interpolate(self.middle(skip), scale_factor=2, mode="bilinear")
        return self.out(torch.cat([skip, up], 1))


def make_args():
    torch.manual_seed(0)
    return UNet(), torch.randn(2, 1, 16, 16), (torch.rand(2, 1, 16, 16) < 0.3).float()


def fixed(net, images, masks):
    logits = net(images)
    p = logits.sigmoid()
    dice = (2 * (p * masks).sum() + 1) / (p.sum() + masks.sum() + 1)
    return F.binary_cross_entropy_with_logits(logits, masks) + 1 - dice
