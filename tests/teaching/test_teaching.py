import json
import re

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from nqs_helpers import claim, compare
from nqs_helpers.teaching import Table, check_exercise, gpu, gpu_report, slider


@pytest.mark.parametrize("array", [bool, np.bool_, jnp.asarray, torch.tensor])
def test_claim_prints_its_verdict_and_never_raises(array, capsys):
    claim("true", array(True))
    claim("false", array(False))
    assert capsys.readouterr().out == "✓ true\n✗ false\n"


@pytest.mark.parametrize("vague", [0.3, "yes", None, np.ones(2) > 0, (True, False)])
def test_claim_refuses_what_is_merely_truthy(vague):
    with pytest.raises(TypeError, match="True or False"):
        claim("vague", vague)


def test_slider_holds_every_frame_and_shows_the_one_it_starts_on():
    html = slider(lambda n: Table(f"frame {n}"), [1, 2, 3], "<n>", start=2)._repr_html_()
    assert re.findall(r'data-value="(\d)"( hidden)?', html) == [
        ("1", " hidden"),
        ("2", ""),
        ("3", " hidden"),
    ]
    assert "<n>" not in html
    with pytest.raises(ValueError, match="not one of 1, 2"):
        slider(Table, ["1", "2"], "n", start=3)


def test_gpu_report_never_passes_cpu_times_off_as_a_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "RECORD", tmp_path / "record.json")
    report = gpu_report("Sum", compare({"sum": torch.ones(3).sum}, seconds=0))
    assert "these are CPU times" in str(report)
    assert "No GPU run of this cell is recorded" in str(report)
    figures = {"Sum": {"sum": {"median": 0.5, "device": "cuda"}}}
    record = {"device": "a card", "date": "2000-01-01", "versions": {}, "figures": figures}
    gpu.RECORD.write_text(json.dumps(record))
    assert "Recorded on a card, 2000-01-01" in str(report)
    assert "these are CPU times" in str(report)


def test_checking_an_exercise_keeps_torchs_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        assert check_exercise(torch.sum, torch.sum, torch.ones(3)).solved
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
