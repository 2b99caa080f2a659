"""What the rules may ask about a program. Each piece is worked out once, when first asked for."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..tracing.recording import Measurement, Recording
from ..tracing.records import Kind, Op
from ..tracing.runner import Gradient, Run, Runner
from ..tracing.source import Source
from .dataflow import Flow
from .differences import Differences, Probe
from .directions import Direction, directions

T = TypeVar("T")

_COMMENT = re.compile(r"#\s*diagnose:\s*ignore\[([^\]]*)\]")


class Unavailable(Exception):
    """A piece of evidence cannot be had, for the reason given."""


@dataclass(frozen=True)
class Fault:
    """What a rule found. `hints`, and then the operation's own names, choose the advice."""

    op: Op
    message: str
    hints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rule:
    kind: str
    chapter: str
    find: Callable[[Evidence], Iterator[Fault]]
    explains: tuple[str, ...] = ()  # kinds that follow from this one, and are not listed beside it
    section: str = ""  # its anchor in the chapter and its table of advice, if not its kind


def _once(work: Callable[[Any], T]) -> T:
    """A cached property that also remembers why it could not be had."""

    def get(self: Evidence) -> Any:
        if work not in self._known:
            try:
                self._known[work] = work(self)
            except Unavailable as reason:
                self._known[work] = reason
        if isinstance(self._known[work], Unavailable):
            raise self._known[work]
        return self._known[work]

    return property(get, doc=work.__doc__)  # type: ignore[return-value]


class Evidence:
    def __init__(self, runner: Runner, comments: bool = True) -> None:
        self.runner = runner
        self.recording: Recording = runner.recording
        self._comments = comments
        self._known: dict[Any, Any] = {}

    def silenced(self, kind: str, line: Source) -> bool:
        listed = _COMMENT.findall(line.text) if self._comments else []
        return kind in re.findall(r"[\w-]+", " ".join(listed))

    def apply(self, rule: Rule) -> tuple[list[Fault], str]:
        """What a rule finds, and why it could not run to its end, if it could not."""
        if rule not in self._known:
            faults, reason = [], ""
            try:
                for fault in rule.find(self):
                    faults.append(fault)  # those before an Unavailable still count
                if self.recording.stopped or not faults:
                    self._require(self.recording.stopped)
            except Unavailable as unavailable:
                reason = str(unavailable)
            self._known[rule] = faults, reason
        return self._known[rule]

    def events(self, *kinds: Kind) -> dict[Source, Op]:
        """The first on each line, or the first of the user's own if there is one."""
        found: dict[Source, Op] = {}
        for op in (op for op in self.recording.forward if op.kind in kinds):
            if found.setdefault(op.source, op).call.owner != "user" and op.call.owner == "user":
                found[op.source] = op
        return found

    def _require(self, obstacle: str) -> None:
        if obstacle or self.recording.failure:
            raise Unavailable(obstacle or "The backward pass raises an error.")

    @functools.cached_property
    def flow(self) -> Flow:
        return Flow(self.recording.forward, self.recording.result)

    @functools.cached_property
    def narrowest(self) -> int:
        """The bits of the narrowest float that a gradient passes through."""
        arrays = (a for op in self.recording.forward for a in op.inputs if a.tracked and a.width)
        return min((array.width for array in arrays), default=32)

    def require_values(self) -> None:
        self._require(self.recording.no_values)

    @_once
    def gradient(self) -> Gradient:
        """In the program's own precision."""
        self.require_values()
        return self.runner.gradient(Run())

    def require_finite(self) -> None:
        if not self.gradient.is_finite:
            raise Unavailable("These checks need a finite loss and gradient.")

    def attempt(self, work: Callable[[Run], T], run: Run) -> T:
        """f has run once as it is, so an error now comes of how it is being run."""
        try:
            return work(run)
        except Exception as error:
            how = "in float64" if run.wide else "a second time"
            said = str(error).strip().partition("\n")[0][:200]
            raise Unavailable(f"The loss could not be run {how}: {said}") from error

    @_once
    def measurement(self) -> Measurement:
        self.require_values()
        return self.attempt(self.runner.measure, Run())

    @_once
    def in_float64(self) -> Gradient:
        return self.attempt(self.runner.gradient, Run(wide=True))

    @property
    def wide_gradient(self) -> Gradient:
        """In float64, and finite in both precisions."""
        self.require_finite()
        if not self.in_float64.is_finite:
            raise Unavailable("In float64 the loss or the gradient is not finite.")
        return self.in_float64

    @_once
    def directions(self) -> list[Direction]:
        # A model outside the first argument that gets no gradient, as a teacher, is a constant.
        parameters = enumerate(self.recording.parameters)
        norms = self.gradient.norms
        movable = (i for i, p in parameters if p.movable and (p.declared or norms[i]))
        return directions(self.runner.values(), self.wide_gradient.arrays, movable)

    @_once
    def differences(self) -> Differences:
        names = [parameter.name for parameter in self.recording.parameters]
        gradient, loss = self.wide_gradient, self.attempt(self.runner.loss, Run(wide=True))
        return Differences(self.runner, gradient, loss, names)

    def _holdable(self) -> frozenset[Source]:
        lines, start = frozenset(self.events(Kind.CUT)), self.directions[0].point(0)
        try:
            if lines:
                self.attempt(self.runner.loss, Run(True, start, lines))
        except Unavailable:
            return frozenset()  # then any effect of theirs shows as a disagreement
        return lines

    @property
    def _slack(self) -> float:
        """A solver stops at its tolerance, and half precision rounds a derivative's constants."""
        if any(op.call.kind is Kind.SOLVER for op in self.recording.forward):
            return 5e-2
        return 1e-3 if self.narrowest >= 32 else 1e-2

    @_once
    def _checked(self) -> tuple[frozenset[Source], Probe]:
        slack, held = self._slack, self._holdable()
        probe = self.differences.check(self.directions, held, slack)
        if probe.verdict == "agrees":
            return held, probe
        again = self.attempt(self.runner.loss, Run(wide=True))
        if not math.isclose(again, self.differences.loss, rel_tol=1e-9, abs_tol=1e-12):
            raise Unavailable(
                "The loss has another value on each call. Seed it, or reset its state, inside it."
            )
        if held and probe.verdict != "close":
            # A solver may stop a gradient that its own rule then makes up for.
            free = self.differences.check(self.directions, frozenset(), slack)
            if free.verdict in ("agrees", "close"):
                return frozenset(), free
        return held, probe

    @property
    def held(self) -> frozenset[Source]:
        """The lines of the cuts. With these held, f is the function that autodiff sees."""
        return self._checked[0]

    @property
    def check(self) -> Probe:
        """Autodiff against finite differences, with the cuts held so that none hides a fault."""
        return self._checked[1]

    def slopes(self, probe: Probe) -> str:
        """A sentence with both slopes, for the parameter that disagrees most."""
        again = functools.partial(self.differences.probe, step=probe.step, held=self.held)
        return self.differences.narrowed(probe, again)


def at(op: Op, line: Source | None) -> Op:
    return replace(op, source=line or op.source)
