"""Finite differences in float64, set against autodiff's slope along a direction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..tracing.runner import Gradient, Run, Runner
from ..tracing.source import Source
from .directions import Direction

# Smaller steps get past a ReLU's nearby corners, and larger ones past a function's own noise.
# The last is for an array whose entries differ in size by many powers of ten.
STEPS = (1e-6, 1e-8, 1e-10, 1e-4, 1e-3, 1e-13)
TOLERANCE = 1e-4
_ROUNDING = 2e-15

# close      not within the tolerance, but within what noise may explain
# differs    two steps give the same slope, and it is not autodiff's
# unsettled  each step gives another slope
Verdict = Literal["agrees", "close", "differs", "unsettled"]


@dataclass(frozen=True)
class Probe:
    direction: Direction
    step: float
    autodiff: float
    measured: float
    scale: float  # the size of slope against which an error is measured
    noise: float  # of `measured`, from the rounding of the loss
    verdict: Verdict = "agrees"

    @property
    def gap(self) -> float:
        return abs(self.measured - self.autodiff)

    @property
    def error(self) -> float:
        return self.gap / self.scale if self.scale else 0.0


@dataclass(frozen=True)
class Differences:
    runner: Runner
    gradient: Gradient  # in float64
    loss: float  # as the probes compute it, which a custom rule's own forward may not
    names: Sequence[str]

    def probe(self, direction: Direction, step: float, held: frozenset[Source]) -> Probe:
        try:
            high, low = (
                self.runner.loss(Run(True, direction.point(h), held)) for h in (step, -step)
            )
        except Exception:  # the step left f's domain
            high = low = math.nan
        autodiff, measured = direction.slope(self.gradient.arrays), (high - low) / (2 * step)
        # At a minimum the slope is zero, and only the curvature gives a scale.
        bend = abs(high + low - 2 * self.loss) / step
        scale = max(abs(measured), abs(autodiff), direction.usual_slope, bend)
        return Probe(direction, step, autodiff, measured, scale, _ROUNDING * abs(high) / step)

    def _along(
        self,
        direction: Direction,
        held: frozenset[Source],
        steps: Sequence[float],
        tolerance: float,
    ) -> list[Probe]:
        """Stops at the first step that agrees."""
        probes: list[Probe] = []
        for step in steps:
            probe = self.probe(direction, step, held)
            if math.isfinite(probe.measured):
                # A step's noise must not swallow a gap that an earlier step saw clearly.
                noise = min([probe.noise, *(earlier.gap / 10 for earlier in probes)])
                agrees = probe.gap <= tolerance * probe.scale + noise
                probes.append(replace(probe, verdict="agrees" if agrees else "unsettled"))
                if agrees:
                    break
        return probes or [replace(probe, verdict="unsettled")]

    def check(
        self, directions: Sequence[Direction], held: frozenset[Source], slack: float
    ) -> Probe:
        """The probe that says most. Up to `slack`, an error that every step shows is "close"."""
        steps, tolerance, results = list(STEPS), TOLERANCE, []
        for direction in directions:
            probes = self._along(direction, held, steps, tolerance)
            best = min(probes, key=lambda probe: (probe.verdict != "agrees", probe.error))
            if best.verdict == "agrees":
                steps.sort(key=lambda step, worked=best.step: step != worked)  # type: ignore[misc]
            elif best.error <= slack:
                best, tolerance = replace(best, verdict="close"), slack
            else:
                settled = (
                    a
                    for i, a in enumerate(probes)
                    if any(abs(a.measured - b.measured) < a.gap / 10 for b in probes[i + 1 :])
                )
                return next((replace(a, verdict="differs") for a in settled), best)
            results.append(best)
        return max(results, key=lambda probe: (probe.verdict == "close", probe.error))

    def narrowed(self, probe: Probe, again: Callable[[Direction], Probe]) -> str:
        """Halves the parameters until one is left that disagrees, and quotes its two slopes."""
        while len(moving := list(probe.direction.weights)) > 1:
            halves = moving[: len(moving) // 2], moving[len(moving) // 2 :]
            probes = [again(probe.direction.only(half)) for half in halves]
            if not all(math.isfinite(half.gap) for half in probes):
                break
            probe = max(probes, key=lambda half: half.gap)
        name = self.names[moving[0]] if len(moving) == 1 else "the parameters"
        length = probe.direction.length or 1.0
        autodiff, measured = (0.0 + slope / length for slope in (probe.autodiff, probe.measured))
        return (
            f"Along one direction in {name}, autodiff gives a slope of {autodiff:.3g} "
            f"and finite differences give {measured:.3g}."
        )
