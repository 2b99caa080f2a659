"""Values sit exactly on a corner, and the slope that autodiff picks there misleads."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...tracing.arrays import norm
from ...tracing.records import Op
from ...tracing.runner import Run
from ..directions import Direction
from ..evidence import Evidence, Fault, Rule, Unavailable

_STEP = 1e-7
# Where the two sides really differ, any slope between them is fair, so only a big gap counts.
_TRUE_CORNER = 1 / 3


@dataclass(frozen=True)
class _Corner:
    direction: Direction
    between: bool  # autodiff's gradient lies between the two sides', which are both right
    near: bool  # it is near their mean


def _beside(evidence: Evidence) -> _Corner | None:
    """Autodiff's slope here against its mean just to either side."""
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
    near = gap < min(bend, _TRUE_CORNER * math.hypot(*evidence.wide_gradient.norms))
    # If the sides' mean is not the measured slope either, the corner is not the whole story.
    explains = abs(jump.measured - probe.measured) < probe.gap / 10
    return _Corner(probe.direction, gap < bend and explains, near) if jump.error > 1e-4 else None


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
    if (corner := _beside(evidence)) is None:
        return
    ties = _undone_ties(evidence, corner.direction)
    if ties and not corner.near:
        slopes = evidence.slopes(evidence.differences.probe(corner.direction, _STEP, evidence.held))
        message = (
            "Values sit exactly on a corner of this line's max, abs, clamp or comparison, where "
            f"autodiff picks a slope by convention. {slopes}"
        )
        # Corners that cancel are one cause.
        if others := sorted({op.source.line for op in ties} - {ties[0].source.line}):
            message += f" There are ties on line {', '.join(map(str, others))} too."
        yield Fault(ties[0], message)
    elif ties or corner.between:  # such as an interpolation's, exactly on a pixel
        yield Fault(evidence.recording.forward[-1], "")


_ALL_CORNERS = Rule("kink", "", _corners)


def accounts_for_the_gap(evidence: Evidence) -> bool:
    return bool(evidence.apply(_ALL_CORNERS)[0])


def find(evidence: Evidence) -> Iterator[Fault]:
    corners, reason = evidence.apply(_ALL_CORNERS)
    yield from (fault for fault in corners if fault.message)
    if reason:
        raise Unavailable(reason)


RULE = Rule("kink", "04_broadcast_nonlinearities", find, ("vanishing-gradient", "rounding-error"))
