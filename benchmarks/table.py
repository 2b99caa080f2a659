"""The benchmark table."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nqs_helpers import compare
from nqs_helpers.display.tables import format_bytes, format_seconds


@dataclass(frozen=True)
class Row:
    """Two measurements taken side by side. Their ratio is baseline / contender."""

    case: str
    baseline: str
    contender: str
    baseline_value: float
    contender_value: float
    unit: str  # "s" or "B"
    target: str = ""


def timed_rows(
    case: str, contestants: Mapping[str, Callable[[], Any]], **options: Any
) -> list[Row]:
    """The first contestant against each of the others, once their results agree."""
    timings = compare(contestants, **{"seconds": 2.0, **options})
    first, *others = contestants
    return [
        Row(case, first, name, timings[first].median, timings[name].median, "s") for name in others
    ]


def suite_rows(module: str, full: bool) -> list[Row]:
    return list(importlib.import_module(f".{module}", __package__).rows(full))


def _cells(row: Row) -> list[str]:
    show = format_seconds if row.unit == "s" else format_bytes
    baseline, contender = (
        show(value).replace(" ", "\N{NO-BREAK SPACE}")
        for value in (row.baseline_value, row.contender_value)
    )
    ratio = row.baseline_value / row.contender_value
    times = f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 1 else 2}f}×"
    return [row.case, f"{row.baseline}: {baseline}", f"{row.contender}: {contender}", times]


def markdown(rows: Sequence[Row]) -> str:
    """The last column is left out where no row has a target."""
    grid = [
        ["case", "baseline", "contender", "ratio", "target"],
        ["---", "---", "---", "--:", "---"],
        *([*_cells(row), row.target] for row in rows),
    ]
    columns = 5 if any(row.target for row in rows) else 4
    return "\n".join(f"| {' | '.join(cells[:columns])} |" for cells in grid)
