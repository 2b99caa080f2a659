"""Rotary position embeddings on bfloat16 queries and keys, with tables built in float32.
The rotation promotes both, and the attention scores are computed in float32.
Modelled on lucidrains/rotary-embedding-torch#9.
"""

import torch
from torch import nn

KIND = "dtype-promotion"
ADVICE = r"\.to\(|cast|convert|type_as|dtype=|\.bfloat16\("


def make_args():
    torch.manual_seed(0)
    return nn.Linear(64, 128, bias=False).bfloat16(), torch.randn(4, 128, 64).bfloat16()


def tables():
    angle = torch.outer(torch.arange(128.0), 1e4 ** (-torch.arange(32.0) / 32)).repeat(1, 2)
    return angle.cos(), angle.sin()


def rotate(t, cos, sin):
    first, second = t.chunk(2, dim=-1)
    return t * cos + torch.cat([-second, first], dim=-1) * sin  # <- here


def look_back(project, x, cos, sin):
    q, k = (rotate(t, cos, sin) for t in project(x).chunk(2, dim=-1))
    return -(q @ k.mT / 8).log_softmax(-1).diagonal(-1, 1, 2).mean()


def broken(project, x):
    return look_back(project, x, *tables())


def fixed(project, x):
    return look_back(project, x, *(table.to(x.dtype) for table in tables()))
