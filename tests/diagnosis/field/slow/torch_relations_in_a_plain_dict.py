"""A relational graph layer that keeps one linear map per relation in an ordinary dict.
The maps get gradients, but parameters() does not list them.
Modelled on pytorch/pytorch#632.
The cure is nn.ModuleDict in the constructor, so there is no fixed function for the same arguments.
"""

import torch
import torch.nn.functional as F
from torch import nn

KIND = "unregistered-parameter"
ADVICE = r"ModuleDict|add_module|register_module"
fixed = None


class Relational(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.relations = {k: nn.Linear(8, 8) for k in names}  # <- here
        self.classify = nn.Linear(8, 3)

    def forward(self, nodes, graphs):
        total = nodes
        for name, adjacency in graphs.items():
            total = total + adjacency @ self.relations[name](nodes)  # <- here
        return self.classify(total.tanh())


def make_args():
    torch.manual_seed(0)
    graphs = {name: (torch.rand(14, 14) < 0.2).float() for name in ("cites", "writes")}
    return Relational(graphs), torch.randn(14, 8), graphs, torch.randint(3, (14,))


def broken(model, nodes, graphs, labels):
    return F.cross_entropy(model(nodes, graphs), labels)
