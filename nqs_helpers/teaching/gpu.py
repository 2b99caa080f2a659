"""GPU cells: they run anywhere, say where they ran, and show the recorded GPU run."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..display.tables import Result, Table, format_seconds
from ..measuring.timing import Comparison

RECORD = Path(__file__).with_name("gpu_record.json")


def gpu_device(framework: str) -> Any:
    """The first CUDA device of "jax" or "torch" where there is one, else its CPU."""
    if framework == "torch":
        import torch

        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if framework == "jax":
        import jax

        return jax.devices("gpu" if jax.devices()[0].platform == "gpu" else "cpu")[0]
    raise ValueError(f'framework is "jax" or "torch", not {framework!r}.')


@dataclass(frozen=True, repr=False)
class GpuReport(Result):
    title: str
    comparison: Comparison
    counts: Table | None = None

    @property
    def on_gpu(self) -> bool:
        return any(timing.device == "cuda" for timing in self.comparison.timings.values())

    def _summary(self) -> str:
        return self.title

    def _parts(self) -> list[Result]:
        counts = [self.counts] if self.counts else []
        if self.on_gpu:
            return [Table(f"{self.title}: ran on a GPU"), *counts, self.comparison]
        if counts:
            note = "No GPU found, so here are counts: a CPU's times would mislead."
            return [Table(self.title, note=note), *counts, self._recorded()]
        here = Table(f"{self.title}: no GPU found, so these are CPU times")
        return [here, self.comparison, self._recorded()]

    def _recorded(self) -> Table:
        record = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}
        timings = record.get("figures", {}).get(self.title)
        if timings is None:
            return Table("", note="No GPU run of this cell is recorded.")
        rows = [(name, format_seconds(t["median"]), t["device"]) for name, t in timings.items()]
        versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
        caption = f"Recorded on {record['device']}, {record['date']}"
        return Table(caption, ("", "median", "device"), rows, versions)


def gpu_report(title: str, comparison: Comparison, counts: Table | None = None) -> GpuReport:
    """Show a GPU cell's timings. The title, unique in the book, is its key in the record.

    `counts` holds what explains a GPU's behaviour, such as launches or bytes. Without a GPU
    it is shown in place of the timings.
    """
    return GpuReport(title, comparison, counts)
