"""Choose among operations with gumbel_softmax, given probabilities where it expects logits.
The choices come out nearly uniform, whatever the controller prefers.
Modelled on pytorch/pytorch#97851.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "double-softmax"
ADVICE = (
    r"(remove|drop|delete|without).{0,40}softmax|(pass|give|feed|use|return).{0,40}(logits"
    r"|raw)|log_softmax"
)


def make_args():
    torch.manual_seed(0)
    return nn.Linear(6, 4), 2 * torch.randn(40, 6), torch.randn(40, 4), torch.randn(40)


def broken(controller, x, candidates, y):
    preference = F.softmax(controller(x), dim=-1)  # <- here
    choice = F.gumbel_softmax(preference, tau=1.0)  # <- here
    return F.mse_loss((choice * candidates).sum(-1), y)


def fixed(controller, x, candidates, y):
    choice = F.gumbel_softmax(controller(x), tau=1.0)
    return F.mse_loss((choice * candidates).sum(-1), y)
