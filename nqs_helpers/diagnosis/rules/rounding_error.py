"""The gradient is far from its float64 value, because one line loses the digits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...tracing.arrays import norm
from ...tracing.records import Array, Op
from ...tracing.runner import Run
from ..convergence import has_nothing_left_to_gain
from ..evidence import Evidence, Fault, Rule
from ..hints import names_with_input


@dataclass(frozen=True)
class _Precision:
    epsilon: float
    too_far: float
    # A parameter's error is measured against at least this share of the whole gradient,
    # since some true gradients are zero.
    floor: float


_SINGLE, _HALF = _Precision(1.2e-7, 0.05, 0.01), _Precision(4e-3, 0.25, 0.5)
# An error that one operation multiplies by this much comes of a cancellation.
_SUDDEN = 1000


@dataclass(frozen=True)
class _Error:
    size: float
    op: Op | None = None
    inherited: _Error | None = None


def _relative_error(narrow: Array, wide: Array) -> float:
    if narrow.sample is None or wide.sample is None or narrow.shape != wide.shape:
        return 0.0
    with np.errstate(all="ignore"):
        gaps, sizes = np.abs(narrow.sample - wide.sample), np.abs(wide.sample)
        known = np.isfinite(gaps) & (sizes > 0)
        if not known.any():
            return 0.0
        error = max(norm(gaps[known]) / norm(sizes[known]), np.median(gaps[known] / sizes[known]))
    return min(float(error), 1.0)


def _culprit(evidence: Evidence, index: int) -> Op | None:
    """Of the operations that lead to a gradient, the one that adds most to its error."""
    narrow, twins = evidence.measurement, defaultdict(list)
    for op in reversed(evidence.attempt(evidence.runner.measure, Run(wide=True)).operations):
        twins[op.phase, op.source, op.name].append(op)
    errors: dict[int, _Error] = defaultdict(lambda: _Error(0.0))
    for op in narrow.operations:
        if waiting := twins[op.phase, op.source, op.name]:
            worst = max((errors[a.key] for a in op.inputs), key=lambda e: e.size, default=None)
            for array, twin in zip(op.outputs, waiting.pop().outputs, strict=False):
                errors[array.key] = _Error(_relative_error(array, twin), op, worst)
    gradient, chain = narrow.gradients[index], []
    error = errors[gradient.key] if gradient else None
    while error and error.op:
        chain.append((error.op, error.size, error.inherited.size if error.inherited else 0.0))
        error = error.inherited
    # After a cancellation, later operations only spread the damage.
    sudden = [op for op, size, before in chain if size > max(_SUDDEN * before, 0.01)]
    added = defaultdict[object, float](float)
    for op, size, before in chain:
        added[op.source, op.name] += size - before
    gradual = sorted((op for op, *_ in chain), key=lambda op: added[op.source, op.name])
    return next(reversed(sudden or gradual), None)


def find(evidence: Evidence) -> Iterator[Fault]:
    wide, parameters = evidence.wide_gradient.arrays, evidence.recording.parameters
    precision = _SINGLE if evidence.narrowest >= 32 else _HALF
    sizes = evidence.wide_gradient.norms
    floor = precision.floor * math.hypot(*sizes)

    def errors(arrays: Sequence[np.ndarray]) -> list[float]:
        parts = zip(parameters, arrays, wide, sizes, strict=True)
        return [
            p.declared * norm(a - b) / (max(size, floor) or math.inf) for p, a, b, size in parts
        ]

    error, index = max(
        ((e, i) for i, e in enumerate(errors(evidence.gradient.arrays))), default=(0, 0)
    )
    # At a minimum the gradient is next to nothing, and its relative error says nothing.
    if error < precision.too_far or has_nothing_left_to_gain(evidence):
        return
    # If rounding the parameters alone does as much, the problem is ill-conditioned or converged.
    nudge = Run(True, evidence.directions[1].point(precision.epsilon))
    if error < 10 * errors(evidence.attempt(evidence.runner.gradient, nudge).arrays)[index]:
        return
    if op := _culprit(evidence, index):
        hints = names_with_input(evidence, op)
        if any(array.width == 16 for array in op.inputs + op.outputs):
            tiny = op.phase == "backward" and any(
                a.dtype == "float16" and a.norm < 1e-4 * a.size**0.5 for a in op.outputs
            )
            hints = ("underflow" if tiny else "half",)
        place = "this line" if op.phase == "forward" else "this line's derivative"
        message = (
            f"The gradient of {parameters[index].name} is {error:.0%} away from its float64 value. "
            f"Most of the digits are lost to rounding in {place}."
        )
        yield Fault(op, message, hints)


RULE = Rule("rounding-error", "14_it_does_not_learn", find)
