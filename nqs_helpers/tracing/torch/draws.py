"""Gamma and Dirichlet draws, whose gradient is not the slope of their sampler.

It is the slope of a draw that keeps its quantile, so a probe moves the recorded draw along that.
"""

from typing import Any

import torch

IMPLICIT_DRAWS = ("_standard_gamma", "_sample_dirichlet")


def moved_draw(name: str, concentration: Any, recorded: tuple[Any, Any]) -> torch.Tensor:
    """`recorded` holds a concentration near this one, and the draw that was made there."""
    start, draw = (tensor.double() for tensor in recorded)
    move = concentration - start
    if name == "_standard_gamma":
        return draw + move * torch._standard_gamma_grad(start, draw)
    shift = move * torch._dirichlet_grad(draw, start, start.sum(-1, True).expand_as(start))
    return draw + shift - draw * shift.sum(-1, True)
