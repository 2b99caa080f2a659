"""A reconstruction loss with an adversarial term that was turned into a float to stop a leak.
The float is what gets added to the loss, so the discriminator has no effect on the encoder.
Modelled on guopengf/FL-MRCM#10.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "lost-gradient"
ADVICE = (
    r"(remove|drop|delete|without|not|avoid).{0,50}(item|detach)|keep.{0,40}(graph|tensor"
    r"|attached)|(stay|leave).{0,30}tensor|(only|just).{0,30}log"
)


def make_args():
    torch.manual_seed(0)
    net = nn.ModuleDict({"encode": nn.Linear(20, 8), "decode": nn.Linear(8, 20)})
    judge = nn.Sequential(nn.Linear(8, 12), nn.LeakyReLU(0.2), nn.Linear(12, 1))
    return net, judge.requires_grad_(False), torch.randn(16, 20)


def terms(net, judge, x):
    code = net["encode"](x).tanh()
    return F.l1_loss(net["decode"](code), x), F.softplus(-judge(code)).mean()


def broken(net, judge, x):
    history = []
    reconstruction, adversarial = terms(net, judge, x)
    adversarial = adversarial.detach().item()  # <- here
    history.append(adversarial)
    return reconstruction + 2 * adversarial


def fixed(net, judge, x):
    history = []
    reconstruction, adversarial = terms(net, judge, x)
    history.append(adversarial.detach().item())
    return reconstruction + 2 * adversarial
