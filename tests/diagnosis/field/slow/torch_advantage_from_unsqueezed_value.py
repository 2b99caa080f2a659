"""The policy loss of an actor-critic, with stored values that kept their last axis.
The advantage is batch x batch, so each action is judged against every state's value.
Modelled on PacktPublishing/Deep-Reinforcement-Learning-Hands-On#33.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "silent-broadcast"
ADVICE = r"squeeze|reshape|flatten|ravel|view\(|\[:, ?(0|None)\]|same shape"


def make_args():
    torch.manual_seed(0)
    actor = nn.Sequential(nn.Linear(6, 20), nn.Tanh(), nn.Linear(20, 4))
    return actor, torch.randn(48, 6), torch.randint(4, (48,)), torch.randn(48), torch.randn(48, 1)


def broken(actor, states, actions, returns, values):
    log_prob = F.log_softmax(actor(states), dim=1)
    advantage = returns - values  # <- here
    weighted = advantage * log_prob[range(48), actions]
    return -weighted.mean() + 0.01 * (log_prob.exp() * log_prob).sum(1).mean()


def fixed(actor, states, actions, returns, values):
    log_prob = F.log_softmax(actor(states), dim=1)
    advantage = returns - values.squeeze(-1)
    weighted = advantage * log_prob[range(48), actions]
    return -weighted.mean() + 0.01 * (log_prob.exp() * log_prob).sum(1).mean()
