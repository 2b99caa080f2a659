"""A value reaches the loss, but its gradient is stopped on the way back.

A cut alone is no fault. It is one if letting its value move changes the slope of the loss.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...tracing.records import Kind, Op
from ...tracing.source import Source
from ..differences import TOLERANCE, Probe
from ..directions import Direction
from ..evidence import Evidence, Fault, Rule, Unavailable
from ..hints import names_of_cut
from . import wrong_gradient

_STEP = 1e-5
_MAX_LINES = 32
# A library's stop is taken to be meant, as in a solver's step control, unless it loses this share.
_LIBRARY_SHARE = 0.1


class _Effects:
    def __init__(self, evidence: Evidence) -> None:
        self._held = evidence.held
        self._probe = functools.cache(evidence.differences.probe)

    def of(self, lines: Iterable[Source], direction: Direction, step: float = _STEP) -> Probe:
        """The slope that autodiff sees, set against the one with these lines let go."""
        seen = self._probe(direction, step, self._held)
        return replace(
            self._probe(direction, step, self._held - set(lines)), autodiff=seen.measured
        )

    def count(self, lines: Iterable[Source], direction: Direction, share: float) -> bool:
        """A second step must confirm it, since a mask made from a cut value can flip."""
        effect = self.of(lines, direction)
        if not effect.gap > share * effect.scale + effect.noise:
            return False
        others = (self.of(lines, direction, step) for step in (10 * _STEP, _STEP / 10))
        return any(abs(_shift(other) - _shift(effect)) < effect.gap / 5 for other in others)


def _shift(effect: Probe) -> float:
    return effect.measured - effect.autodiff


def _guilty(effects: _Effects, cuts: dict[Source, Op], direction: Direction) -> list[list[Source]]:
    """Each group of lines that loses a slope; the first of a group is the cause."""
    if not effects.count(cuts, direction, TOLERANCE):
        return []
    lines = [
        line
        for line, op in list(cuts.items())[:_MAX_LINES]
        if effects.count([line], direction, TOLERANCE)
    ]
    shifts = {line: _shift(effects.of([line], direction)) for line in lines}
    # A shift that is taken off and later put back is two cuts, which cancel.
    pairs = itertools.permutations(lines, 2)
    cancelled = {a for a, b in pairs if abs(shifts[a] + shifts[b]) < 1e-3 * abs(shifts[a])}
    if found := [[line] for line in lines if line not in cancelled]:
        return found
    # Cuts in a row have an effect only together.
    needed = [
        line for line in cuts if not effects.count(cuts.keys() - {line}, direction, TOLERANCE)
    ]
    return [needed or list(cuts)]


def find(evidence: Evidence) -> Iterator[Fault]:
    cuts = {
        line: op
        for line, op in evidence.events(Kind.CUT).items()
        if op.call.owner != "framework" and not evidence.silenced(RULE.kind, line)
    }
    effects, reported = _Effects(evidence), set[Source]()
    for direction in evidence.directions[:2] if cuts and evidence.held else ():
        left = {line: op for line, op in cuts.items() if line not in reported}
        for lines in _guilty(effects, left, direction) if left else ():
            reported.update(lines)
            op, effect = cuts[lines[0]], effects.of(lines, direction)
            if op.call.owner == "user" or effect.error > _LIBRARY_SHARE:
                slopes = evidence.differences.narrowed(effect, functools.partial(effects.of, lines))
                message = f"The gradient stops here. Is that intended? {slopes}"
                yield Fault(op, message, names_of_cut(evidence, op))
    # A disagreement that nothing explains may be a cut that could not be seen.
    if reason := evidence.apply(wrong_gradient.RULE)[1]:
        raise Unavailable(reason)


RULE = Rule("lost-gradient", "07_buffers_and_shadows", find)
