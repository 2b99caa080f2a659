"""A click model that sums a few hashed features from a very large EmbeddingBag.
Backward allocates a second table, nearly all zeros.
Modelled on pytorch/pytorch#109282.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "dense-cotangent"
ADVICE = r"sparse ?= ?True|sparse grad|SparseAdam"


def make_args():
    torch.manual_seed(0)
    model = nn.ModuleDict(
        {"bag": nn.EmbeddingBag(400_000, 24, mode="sum"), "out": nn.Linear(24, 1)}
    )
    clicks = (torch.rand(32, 1) < 0.3).float()
    return model, torch.randint(400_000, (160,)), torch.arange(0, 160, 5), clicks


def broken(model, ids, offsets, clicks):
    pooled = model["bag"](ids, offsets)  # <- here
    return F.binary_cross_entropy_with_logits(model["out"](pooled), clicks)


def fixed(model, ids, offsets, clicks):
    pooled = F.embedding_bag(ids, model["bag"].weight, offsets, mode="sum", sparse=True)
    return F.binary_cross_entropy_with_logits(model["out"](pooled), clicks)
