"""Follows a NaN or an infinity back to the operation that made it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...tracing.arrays import framework_of, leaves, norm, to_numpy
from ...tracing.recording import Measurement
from ...tracing.records import Array, Kind, Op
from ..dataflow import RELABELS
from ..evidence import Evidence, Fault, Rule
from ..hints import names_with_input


def _is_bad(array: Array) -> bool:
    return not math.isfinite(array.norm)


def _origin(measurement: Measurement) -> Op | None:
    """A mask's -inf is meant, so the operation that turns it into a NaN is at fault.

    Bad data is blamed where it first meets something differentiated.
    """
    origins: dict[int, Op | None] = {}
    first_tracked = None
    for op in measurement.operations:
        bad = sorted(
            filter(_is_bad, op.inputs), key=lambda a: (math.isinf(a.norm), not origins.get(a.key))
        )
        for array in filter(_is_bad, op.outputs):
            is_nan, matters = math.isnan(array.norm), op.tracked or op.phase == "backward"
            if bad:
                spoils = is_nan and (matters or math.isinf(bad[0].norm)) and op.kind not in RELABELS
                origins[array.key] = origins.get(bad[0].key) or (op if spoils else None)
            else:
                is_constant = op.kind is Kind.MASK or not any(a.width for a in op.inputs)
                origins[array.key] = None if is_constant else op
            first_tracked = first_tracked or (op if matters else None)
    results = (a for a in (*measurement.gradients, measurement.loss) if a and _is_bad(a))
    return next(filter(None, (origins.get(array.key) for array in results)), first_tracked)


def _is_dense_float(leaf: Any) -> bool:
    is_array = framework_of(leaf) or isinstance(leaf, np.ndarray)
    is_sparse = "sparse" in str(getattr(leaf, "layout", ""))
    return bool(is_array) and "float" in str(leaf.dtype) and not is_sparse


def _bad_argument(evidence: Evidence, op: Op) -> str:
    """An argument with the NaNs or infinities that this operation meets. A softmax's are a mask."""
    problem = evidence.runner.problem
    meets_nan = {math.isnan(array.norm) for array in op.inputs if _is_bad(array)}
    arguments = zip(problem.names, problem.args, strict=True)
    for path, leaf in (pair for name, argument in arguments for pair in leaves(argument, name)):
        size = norm(to_numpy(leaf)) if _is_dense_float(leaf) else 0
        if (
            not math.isfinite(size)
            and math.isnan(size) in meets_nan
            and op.kind is not Kind.SOFTMAX
        ):
            return f"The argument {path} holds {'NaN' if math.isnan(size) else 'infinities'}"
    return ""


def find(evidence: Evidence) -> Iterator[Fault]:
    gradient = evidence.gradient
    if gradient.is_finite:
        return
    bad = sum(int(np.sum(~np.isfinite(array))) for array in gradient.arrays)
    total = sum(array.size for array in gradient.arrays)
    message = (
        f"The gradient is NaN or infinite in {bad:,} of its {total:,} entries, and the loss is "
        f"{gradient.loss:.4g}."
    )
    op = _origin(evidence.measurement) or evidence.recording.forward[-1]
    if argument := _bad_argument(evidence, op):
        yield Fault(op, f"{argument}, and this line lets that input in. {message}", ("data",))
        return
    hints = names_with_input(evidence, op)
    if any(array.dtype == "float16" for array in op.outputs) and evidence.in_float64.is_finite:
        hints = ("half",)
    place = "this line" if op.phase == "forward" else "this line's derivative"
    yield Fault(op, f"{message} It starts in {place}.", hints)


RULE = Rule("nonfinite-gradient", "04_broadcast_nonlinearities", find)
