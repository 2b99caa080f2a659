"""Place depots among customers, in map coordinates that are tens of kilometres from the origin.
With more than 25 rows cdist expands the square, and the distances keep few digits.
Modelled on pytorch/pytorch#42479.
"""

import torch

KIND = "rounding-error"
ADVICE = r"compute_mode|donot_use_mm|cent(er|re)|subtract.{0,30}(mean|offset)|float64|double"


def make_args():
    torch.manual_seed(0)
    origin = torch.tensor([51269.0, 41280.0])
    return origin + 60 * torch.randn(6, 2), origin + 60 * torch.randn(40, 2)


def broken(depots, customers):
    distance = torch.cdist(customers, depots)  # <- here
    return -20 * torch.logsumexp(-distance / 20, dim=1).mean()


def fixed(depots, customers):
    distance = torch.cdist(customers, depots, compute_mode="donot_use_mm_for_euclid_dist")
    return -20 * torch.logsumexp(-distance / 20, dim=1).mean()
