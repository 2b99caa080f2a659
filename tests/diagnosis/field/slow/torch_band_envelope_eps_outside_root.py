"""An intelligibility loss on the band envelopes of a masked spectrogram with silent frames.
The epsilon is added after the square root, where it does nothing for the slope at zero.
Modelled on mpariente/pytorch_stoi#14.
"""

import torch
import torch.nn.functional as F

KIND = "nonfinite-gradient"
ADVICE = (
    r"\beps|clamp|1e-|inside the (square )?(root|sqrt)|small (positive )?(constant|number)"
    r"|where"
)


def make_args():
    torch.manual_seed(0)
    noisy = F.pad(torch.randn(2, 200), (0, 120))
    bands = torch.eye(4).repeat_interleave(8, dim=1)
    return torch.randn(32, 1), noisy, bands, torch.rand(2, 4, 9)


def band_power(gain, noisy, bands):
    window = torch.hann_window(62, dtype=noisy.dtype)
    spectrum = torch.stft(noisy, 62, 31, window=window, center=False, return_complex=True)
    return bands @ torch.view_as_real(spectrum * gain.sigmoid()).square().sum(-1)


def broken(gain, noisy, bands, clean):
    envelope = band_power(gain, noisy, bands).sqrt() + 1e-8  # <- here
    return -F.cosine_similarity(envelope, clean, dim=-1).mean()


def fixed(gain, noisy, bands, clean):
    envelope = (band_power(gain, noisy, bands) + 1e-8).sqrt()
    return -F.cosine_similarity(envelope, clean, dim=-1).mean()
