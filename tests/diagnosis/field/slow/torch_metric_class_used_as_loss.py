"""An SSIM loss built on a metric class, added to an L1 loss.
The metric's base class detaches its inputs, so the SSIM term trains nothing.
Modelled on Project-MONAI/MONAI#5668.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "lost-gradient"
ADVICE = (
    r"(remove|drop|delete|without|not|avoid).{0,50}detach|detach.{0,80}(remove|drop|delete)"
    r"|keep.{0,40}(graph|tensor|attached)"
)


class Metric:
    def __call__(self, prediction, truth):
        return self.compute(prediction.detach(), truth.detach())  # <- here


class SSIM(Metric):
    def compute(self, x, y):
        mx, my = F.avg_pool2d(x, 5, 1), F.avg_pool2d(y, 5, 1)
        spread = F.avg_pool2d(x * x + y * y, 5, 1) - mx * mx - my * my
        cov = F.avg_pool2d(x * y, 5, 1) - mx * my
        light = (2 * mx * my + 1e-4) / (mx * mx + my * my + 1e-4)
        return (light * (2 * cov + 9e-4) / (spread + 9e-4)).mean()


def make_args():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.PReLU(), nn.Conv2d(6, 1, 3, padding=1))
    scan = torch.rand(2, 1, 16, 16)
    return net, scan + 0.1 * torch.randn_like(scan), scan


def broken(net, noisy, scan):
    restored = noisy + net(noisy)
    return 0.16 * F.l1_loss(restored, scan) + 0.84 * (1 - SSIM()(restored, scan))


def fixed(net, noisy, scan):
    restored = noisy + net(noisy)
    return 0.16 * F.l1_loss(restored, scan) + 0.84 * (1 - SSIM().compute(restored, scan))
