"""A two-layer bidirectional LSTM classifier on packed sequences of several lengths."""

import torch
import torch.nn.functional as F
from torch import nn

KIND = None
broken = None


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 12, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(24, 3)

    def forward(self, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        _, (h, _) = self.lstm(packed)
        return self.head(torch.cat([h[-2], h[-1]], dim=1))


def make_args():
    torch.manual_seed(0)
    lengths = torch.tensor([40, 12, 33, 25])
    return Classifier(), torch.randn(4, 40, 5), lengths, torch.tensor([0, 2, 1, 2])


def fixed(model, x, lengths, labels):
    return F.cross_entropy(model(x, lengths), labels)
