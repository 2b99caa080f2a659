"""A simulation that keeps its temperature field in one buffer and advances it through .data.
Backward reads the last field for every step, and the version check cannot see it.
Modelled on the PyTorch comparison in NVIDIA/warp#1350.
"""

import torch
import torch.nn.functional as F

KIND = "wrong-gradient"
ADVICE = r"clone|copy|out.of.place|new tensor|fresh|(remove|drop|without|not|avoid).{0,40}\.data"


def make_args():
    torch.manual_seed(0)
    return torch.rand(20) + 0.5, torch.randn(20), torch.randn(20)


def diffuse(field):
    return 0.25 * (field.roll(1) + field.roll(-1)) + 0.3 * field + 0.2


def broken(expansion, start, measured):
    temperature, strain = start.clone(), 0.0
    for _ in range(5):
        strain = strain + expansion * temperature
        temperature.data.copy_(diffuse(temperature))  # <- here
    return F.mse_loss(strain, measured)


def fixed(expansion, start, measured):
    temperature, strain = start.clone(), 0.0
    for _ in range(5):
        strain = strain + expansion * temperature
        temperature = diffuse(temperature)
    return F.mse_loss(strain, measured)
