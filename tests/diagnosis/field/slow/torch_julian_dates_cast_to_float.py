"""Fit the daily cycle of sunlight to hourly readings stamped with float64 Julian dates.
The dates are cast to the model's float32 first, which rounds them to six hours.
Modelled on CliMA/Insolation.jl#21.
"""

import math

import torch
import torch.nn.functional as F

KIND = "dtype-promotion"
ALSO_RIGHT = "rounding-error"
ADVICE = r"float64|double|subtract|offset|cent(er|re)"
EPOCH = 2459446.0


def make_args():
    dates = EPOCH + torch.arange(72, dtype=torch.float64) / 24
    light = torch.cos(2 * math.pi * (dates - EPOCH) + 0.4).float()
    return torch.tensor([0.8, 0.1]), dates, light


def broken(theta, dates, light):
    days = dates.to(theta.dtype) - EPOCH  # <- here
    return F.mse_loss(theta[0] * torch.cos(2 * math.pi * days + theta[1]), light)


def fixed(theta, dates, light):
    days = (dates - EPOCH).to(theta.dtype)
    return F.mse_loss(theta[0] * torch.cos(2 * math.pi * days + theta[1]), light)
