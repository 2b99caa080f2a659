"""Autodiff against finite differences."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..display.tables import Result, Table
from ..tracing.entry import MAX_BYTES, MAX_OPS
from ..tracing.runner import Limits, Problem
from .differences import STEPS
from .evidence import Evidence, Unavailable
from .examination import examine, findings_of
from .rules import cut, kink, rounded_value, rounding_error, wrong_gradient

_REASONS_TO_DIFFER = tuple(
    m.RULE for m in (cut, rounded_value, wrong_gradient, kink, rounding_error)
)


@dataclass(frozen=True, repr=False)
class GradientCheck(Result):
    """The result of `check_gradient`."""

    ok: bool
    error: float
    conclusive: bool = True
    reason: str = ""

    def _summary(self) -> str:
        if not self.conclusive:
            return "Gradient check inconclusive."
        return f"The gradient {'agrees' if self.ok else 'does NOT agree'} with finite differences."

    def _parts(self) -> list[Table]:
        error = f"Relative error: {self.error:.1e}. " * math.isfinite(self.error)
        return [Table(self._summary(), note=f"{error}{self.reason}".strip())]


def _check(evidence: Evidence) -> GradientCheck:
    if failure := evidence.recording.failure:
        raise failure.error
    try:
        if not all(map(math.isfinite, evidence.gradient.norms)):
            return GradientCheck(False, math.inf, reason="It holds a NaN or an infinity.")
    except Unavailable as obstacle:
        return GradientCheck(False, math.nan, False, str(obstacle))
    findings, skipped = findings_of(evidence, _REASONS_TO_DIFFER)
    if findings:
        reason = f"At {findings[0]._source}: {findings[0].message}"
        return GradientCheck(False, _error(evidence), reason=reason)
    # That f's operations cannot be listed takes nothing from the numbers.
    if reasons := [reason for reason in skipped.values() if reason != evidence.recording.stopped]:
        return GradientCheck(False, math.nan, False, reasons[0])
    return GradientCheck(True, evidence.check.error)


def _error(evidence: Evidence) -> float:
    """Of the gradient that the user gets, against f as it is, with no cut held."""
    errors = []
    for direction in evidence.directions:
        probe = evidence.differences.probe(direction, STEPS[0], frozenset())
        autodiff = direction.slope(evidence.gradient.arrays)
        errors.append(abs(autodiff - probe.measured) / (max(probe.scale, abs(autodiff)) or 1))
    return max(errors)


def check_gradient(f: Callable[..., Any], *args: Any, has_aux: bool = False) -> GradientCheck:
    """Compare the gradient of `f(*args)` with finite differences, both in float64.

    All parameters are moved at once, along three directions. The slopes must match to 0.01%,
    or to 0.1% where no cause of the gap can be found (1% in half precision, and 5% through one of
    JAX's iterative solvers). The gradient in the program's own precision must also be near the
    float64 one. Random state is reset before each call, so dropout is fine. `f` is differentiated
    as in `trace`.

    The result's `ok` says that the gradient was confirmed, and `error` is the worst relative
    error. `reason` names the line at fault. When `conclusive` is false nothing was shown either
    way, and `reason` says why.

    >>> import torch
    >>> x = torch.tensor([1.0, 2.0, 3.0])
    >>> check_gradient(lambda x: (x * x).sum(), x).ok
    True
    >>> check_gradient(lambda x: (x * x.detach()).sum(), x).ok
    False
    """
    return examine(Problem(f, args, Limits(MAX_OPS, MAX_BYTES), has_aux), _check, comments=False)
