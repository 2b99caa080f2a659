"""Compares an attempt with its reference on one trial, and says where they differ."""

from __future__ import annotations

import contextlib
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .probe import Probe, copied, leaves, to_numpy
from .trials import Trial, size_of

STEP = 1e-6
# At an exercise's own inputs, rounding excuses this many tolerances. Precision may be the lesson.
ROUNDING = 10
WRONG_VALUE, WRONG_GRADIENT = "the value is wrong", "the value is right, but the gradient is not"


class Unsolved(Exception):
    """Holds a status, which is the same on every machine, and the details."""


@dataclass(frozen=True)
class Slope:
    """Along a direction in the flattened first argument. At a kink, the doubt spans both sides."""

    direction: np.ndarray
    value: float
    doubt: float


def _entry(name: str, array: np.ndarray, index: Any) -> str:
    place = ", ".join(map(str, np.unravel_index(index, array.shape)))
    return f"{name}[{place}]" if place else name


def _both(found: float, expected: float) -> str:
    digits = 4 if f"{found:.3g}" != f"{expected:.3g}" else 7
    return f"{found:.{digits}g}, and should be {expected:.{digits}g}"


def _flat(arrays: Any) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


class ExpectedLoss:
    """The reference's value, and its slopes by differences: its own gradient may be the fault."""

    def __init__(self, reference: Callable[..., Any], trial: Trial, rtol: float) -> None:
        self.reference, self.trial, self.rtol = reference, trial, rtol
        true = Probe(reference, trial.args)
        self.value, self.point = true.loss(wide=True), true.values()
        self.allowed = rtol * (abs(self.value) + 1e-3)
        unsteady = trial.drawn and not abs(true.loss() - self.value) < self.allowed
        self.trusted = math.isfinite(self.value) and not unsteady
        # For each entry, the array that it belongs to and that array's typical size.
        self.owner = _flat(np.full(x.size, i) for i, x in enumerate(self.point.values()))
        self.units = np.array([size_of(x) for x in self.point.values()])[self.owner]
        apart = [] if trial.drawn else [self.owner == i for i in range(len(self.point))]
        noise = np.random.default_rng(0).normal
        masks = [True, *apart] if self.trusted else []
        self.slopes = [self._slope(true, mask * noise(size=self.owner.size)) for mask in masks]

    def _slope(self, true: Probe, direction: np.ndarray) -> Slope:
        move = STEP * self.units * direction
        parts = {
            i: (x, move[self.owner == i].reshape(x.shape))
            for i, x in enumerate(self.point.values())
        }
        ahead, behind = (
            true.loss({i: x + sign * step for i, (x, step) in parts.items()}, wide=True)
            for sign in (1, -1)
        )
        doubt = abs(ahead + behind - 2 * self.value) + 1e-13 * abs(self.value)
        return Slope(direction, (ahead - behind) / (2 * STEP), doubt / STEP)

    def _error(self, slope: Slope, gradient: list[np.ndarray]) -> float:
        """In tolerances. An array whose share of the gradient is under 1% gets more slack."""
        scaled = _flat(gradient) * self.units
        size = np.linalg.norm(scaled[slope.direction != 0]) + np.linalg.norm(scaled) / 100
        gap = abs((scaled @ slope.direction).real - slope.value)
        allowed = slope.doubt + self.rtol * size + 1e-30
        return gap / allowed if math.isfinite(slope.doubt) else 0.0

    def _agrees(self, error: Callable[[bool], float]) -> bool:
        """`error(wide)` is in tolerances. What is gone in float64 was only rounding."""
        working = error(False)
        if 1 < working < (math.inf if self.trial.drawn else ROUNDING):
            with contextlib.suppress(Exception):  # an answer need not run in float64
                return error(True) <= 1
        return working <= 1

    def _worst_entry(self, slope: Slope, gradient: list[np.ndarray]) -> str:
        flat, places = _flat(gradient), np.arange(self.owner.size)
        broken = places[~np.isfinite(flat)]
        suspects = broken[:1] if broken.size else places[slope.direction != 0]
        true = Probe(self.reference, self.trial.args)
        while suspects.size > 1:
            halves = np.array_split(suspects, 2)
            along = [self._slope(true, slope.direction * np.isin(places, h)) for h in halves]
            suspects = halves[np.argmax([self._error(part, gradient) for part in along])]
        (at,) = suspects
        expected = self._slope(true, places == at).value / self.units[at]
        path, x = list(self.point.items())[self.owner[at]]
        entry = _entry(self.trial.name + path, x, at - np.argmax(self.owner == self.owner[at]))
        return f"the gradient for {entry} is {_both(flat[at], expected)}"

    def compare_value(self, attempt: Callable[..., Any]) -> None:
        found = Probe(attempt, self.trial.args)
        if self._agrees(lambda wide: abs(found.loss(wide=wide) - self.value) / self.allowed):
            return
        both = _both(found.loss(), self.value)
        raise Unsolved(WRONG_VALUE, f"{self.trial.where} it is {both}.")

    def compare_gradient(self, attempt: Callable[..., Any]) -> None:
        found = Probe(attempt, self.trial.args)

        def agrees(slope: Slope) -> bool:
            return self._agrees(lambda wide: self._error(slope, found.gradient(wide)))

        wrong = next((slope for slope in self.slopes if not agrees(slope)), None)
        if wrong:
            detail = self._worst_entry(wrong, found.gradient(False))
            raise Unsolved(WRONG_GRADIENT, f"{self.trial.where} {detail}.")


class ExpectedArrays:
    """For a function whose result is itself the answer, and is not differentiated."""

    def __init__(self, reference: Callable[..., Any], trial: Trial, rtol: float) -> None:
        self.trial, self.rtol = trial, rtol
        self.arrays = self._results(reference)
        self.trusted = all(np.isfinite(array).all() for array in self.arrays.values())

    def _results(self, f: Callable[..., Any]) -> dict[str, np.ndarray]:
        return {name: to_numpy(x) for name, x in leaves(f(*copied(self.trial.args)), "result")}

    def compare_value(self, attempt: Callable[..., Any]) -> None:
        found, where = self._results(attempt), self.trial.where
        largest = max(np.abs(array).max() for array in self.arrays.values())
        if found.keys() != self.arrays.keys():
            got, wanted = (textwrap.shorten(", ".join(x), 80) for x in (found, self.arrays))
            raise Unsolved(WRONG_VALUE, f"Its arrays are {got}, and should be {wanted}.")
        for name, true in self.arrays.items():
            array = found[name]
            if array.dtype.kind not in "biufc":
                raise Unsolved(WRONG_VALUE, f"{where} {name} is {array}, not an array.")
            if array.shape != true.shape:
                raise Unsolved(WRONG_VALUE, f"{name} has shape {array.shape}, not {true.shape}.")
            gaps = np.abs(array * 1.0 - true)
            if not gaps.max() <= self.rtol * (np.abs(true).max() + largest / 100):
                at = gaps.argmax()
                both = _both(array.flat[at], true.flat[at])
                raise Unsolved(WRONG_VALUE, f"{where} {_entry(name, true, at)} is {both}.")
