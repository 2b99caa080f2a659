"""Fit joint rotations from a rest pose of zeros, converting axis-angle to quaternions.
where picks the right value at zero, but backward still walks through the square root.
Modelled on kornia/kornia#3949.
"""

import torch
import torch.nn.functional as F

KIND = "nonfinite-gradient"
ADVICE = (
    r"(double|inner|second|safe).{0,20}where|where.{0,80}(input|argument|before|safe)"
    r"|safe (value|input|denominator)|\beps|clamp|1e-"
)


def make_args():
    torch.manual_seed(0)
    pose = torch.zeros(6, 3)
    pose[0] = torch.tensor([0.1, 1.2, -0.3])
    return pose, F.normalize(torch.randn(6, 4), dim=1)


def broken(pose, wanted):
    theta2 = pose.square().sum(1, keepdim=True)
    theta = torch.sqrt(theta2)  # <- here
    k = torch.where(theta2 > 0, torch.sin(theta / 2) / theta, 0.5)  # <- here
    return F.mse_loss(torch.cat([torch.cos(theta / 2), k * pose], 1), wanted)


def fixed(pose, wanted):
    theta2 = pose.square().sum(1, keepdim=True)
    turned = theta2 > 1e-6
    theta = torch.sqrt(torch.where(turned, theta2, 1.0))
    k = torch.where(turned, torch.sin(theta / 2) / theta, 0.5 - theta2 / 48)
    w = torch.where(turned, torch.cos(theta / 2), 1 - theta2 / 8)
    return F.mse_loss(torch.cat([w, k * pose], 1), wanted)
