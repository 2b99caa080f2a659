"""Values sit exactly on a corner, and the slope that autodiff picks there misleads."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ...tracing.arrays import norm
from ...tracing.records import Op
from ...tracing.runner import Run
from ..differences import Probe
from ..directions import Direction
from ..evidence import Evidence, Fault, Rule, Unavailable

_STEP = 1e-7
# Where the two sides really differ, any slope between them is fair, so only a big gap counts.
_TRUE_CORNER = 1 / 3


def _beside(evidence: Evidence) -> tuple[Probe, bool] | None:
    """Autodiff's slope here against its mean just to either side, and whether it is a fair one."""
    check = evidence.check
    if check.verdict != "differs":
        return None
    probe = evidence.differences.probe(evidence.directions[1], _STEP, evidence.held)
    runs = (Run(True, probe.direction.point(step)) for step in (_STEP, -_STEP))
    ahead, behind = (evidence.attempt(evidence.runner.gradient, run).arrays for run in runs)
    jump = replace(probe, measured=sum(map(probe.direction.slope, (ahead, behind))) / 2)
    # Whole gradients are compared, since along one direction many corners can cancel.
    sides = list(zip(ahead, behind, evidence.wide_gradient.arrays, strict=True))
    bend = math.hypot(*(norm(a - b) for a, b, _ in sides))
    gap = math.hypot(*(norm((a + b) / 2 - here) for a, b, here in sides))
    fair = gap < min(bend, _TRUE_CORNER * math.hypot(*evidence.wide_gradient.norms))
    return (jump, fair) if jump.error > 1e-4 else None


def _undone_ties(evidence: Evidence, direction: Direction) -> list[Op]:
    """A tie matters only if a move undoes it."""
    counts, found = Counter[object](), dict[object, Op]()
    for sign, run in ((1, Run(wide=True)), (-1, Run(True, direction.point(_STEP)))):
        for op in evidence.attempt(evidence.runner.measure, run).operations:
            if op.ties and op.phase == "forward":
                counts[op.source, op.name] += sign * op.ties
                found.setdefault((op.source, op.name), op)
    return [op for key, op in found.items() if counts[key] > 0]


def _corners(evidence: Evidence) -> Iterator[Fault]:
    """Every corner that moves the slope, with an empty message if it is a fair one."""
    if (beside := _beside(evidence)) is None:
        return
    jump, fair = beside
    if ties := _undone_ties(evidence, jump.direction):
        slopes = evidence.slopes(evidence.differences.probe(jump.direction, _STEP, evidence.held))
        message = (
            "Values sit exactly on a corner of this line's max, abs, clamp or comparison, where "
            f"autodiff picks a slope by convention. {slopes}"
        )
        # Corners that cancel are one cause.
        if others := sorted({op.source.line for op in ties} - {ties[0].source.line}):
            message += f" There are ties on line {', '.join(map(str, others))} too."
        yield Fault(ties[0], "" if fair else message)


_ALL_CORNERS = Rule("kink", "", _corners)


def accounts_for_the_gap(evidence: Evidence) -> bool:
    return bool(evidence.apply(_ALL_CORNERS)[0])


def find(evidence: Evidence) -> Iterator[Fault]:
    corners, reason = evidence.apply(_ALL_CORNERS)
    yield from (fault for fault in corners if fault.message)
    if reason:
        raise Unavailable(reason)


RULE = Rule("kink", "04_broadcast_nonlinearities", find, ("vanishing-gradient", "rounding-error"))
