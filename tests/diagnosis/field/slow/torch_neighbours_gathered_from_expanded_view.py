"""Collect each point's neighbours by expanding the features and gathering from the view.
The view is free, but gather's backward fills an n x n x c array of zeros.
Modelled on the dense gather gradients of pytorch/pytorch#16329.
"""

import torch
from torch import nn

KIND = "dense-cotangent"
ALSO_RIGHT = "excess-memory"
ADVICE = (
    r"index_select|index.{0,50}(direct|original|before|unexpanded)|(without|before|not|avoid"
    r"|drop|remove).{0,30}expand|sparse_grad|embedding"
)


def make_args():
    torch.manual_seed(0)
    points = torch.randn(1024, 3)
    return nn.Linear(3, 16), points, torch.cdist(points, points).topk(7, largest=False)[1][:, 1:]


def broken(lift, points, knn):
    features = lift(points).tanh()
    everyone = features.unsqueeze(0).expand(1024, -1, -1)
    neighbours = everyone.gather(1, knn.unsqueeze(-1).expand(-1, -1, 16))  # <- here
    return (neighbours - features.unsqueeze(1)).square().mean()


def fixed(lift, points, knn):
    features = lift(points).tanh()
    return (features[knn] - features.unsqueeze(1)).square().mean()
