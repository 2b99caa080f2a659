"""A face recognition head that reweights its hard negatives by masked assignment.
The cosines were saved when the target's were gathered, so backward raises.
Modelled on xiaoboCASIA/SV-X-Softmax#9.
"""

import torch
import torch.nn.functional as F

KIND = "backward-error"
ADVICE = r"out.of.place|clone|torch\.where|new tensor|not in.place"


def make_args():
    torch.manual_seed(0)
    return torch.randn(16, 10), F.normalize(torch.randn(12, 16), dim=1), torch.randint(10, (12,))


def broken(centres, faces, labels):
    cosine = faces @ F.normalize(centres, dim=0)
    target = cosine.gather(1, labels[:, None]) - 0.35
    hard = cosine > target
    cosine[hard] = 1.2 * cosine[hard] + 0.2  # <- here
    return F.cross_entropy(8 * cosine.scatter(1, labels[:, None], target), labels)


def fixed(centres, faces, labels):
    cosine = faces @ F.normalize(centres, dim=0)
    target = cosine.gather(1, labels[:, None]) - 0.35
    cosine = torch.where(cosine > target, 1.2 * cosine + 0.2, cosine)
    return F.cross_entropy(8 * cosine.scatter(1, labels[:, None], target), labels)
