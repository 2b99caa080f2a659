"""One level of a wavelet transform as a custom Function, inside a denoiser's loss.
Backward flips the filters although conv_transpose1d is already the adjoint, so gradcheck fails.
Modelled on KeKsBoTer/torch-dwt#2, which reports the mismatch; the cause here is our own guess.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "wrong-gradient"
ADVICE = (
    r"gradcheck|(correct|fix|check|rewrite|compare|derive).{0,60}(backward|rule)|let autograd"
    r"|backward.{0,60}(must|should)"
)
LOW = [0.48296, 0.83652, 0.22414, -0.12941]
HIGH = [-0.12941, -0.22414, 0.83652, -0.48296]


class DWT(torch.autograd.Function):
    @staticmethod
    def forward(ctx, signal, filters):
        ctx.save_for_backward(filters)
        return F.conv1d(signal, filters, stride=2)

    @staticmethod
    def backward(ctx, grad):
        (filters,) = ctx.saved_tensors
        return F.conv_transpose1d(grad, filters.flip(-1), stride=2), None  # <- here


def make_args():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv1d(1, 6, 5, padding=2), nn.Tanh(), nn.Conv1d(6, 1, 5, padding=2))
    clean = torch.randn(4, 1, 32)
    return net, clean + 0.3 * torch.randn(4, 1, 32), clean, torch.tensor([[LOW], [HIGH]])


def broken(net, noisy, clean, filters):
    return DWT.apply(net(noisy) - clean, filters).square().mean()


def fixed(net, noisy, clean, filters):
    return F.conv1d(net(noisy) - clean, filters, stride=2).square().mean()
