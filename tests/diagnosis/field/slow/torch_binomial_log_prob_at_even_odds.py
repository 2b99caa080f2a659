"""The overflow-safe binomial log-likelihood, with every logit started at zero.
clamp and abs both sit on their corners, and their slopes do not add up to the smooth one.
Modelled on pytorch/pytorch#20679.
"""

import torch
import torch.nn.functional as F

KIND = "kink"
ADVICE = (
    r"softplus|logsigmoid|logaddexp|with_logits|smooth|(away from|off) (the |that "
    r"|this )?(corner|kink|zero|point|0)|perturb|nudge"
)


def make_args():
    return torch.zeros(5), torch.tensor([3.0, 9.0, 14.0, 1.0, 7.0]), torch.full((5,), 20.0)


def broken(logits, successes, trials):
    normaliser = logits.clamp(min=0) + torch.log1p(torch.exp(-logits.abs()))  # <- here
    return -(successes * logits - trials * normaliser).sum()


def fixed(logits, successes, trials):
    return -(successes * logits - trials * F.softplus(logits)).sum()
