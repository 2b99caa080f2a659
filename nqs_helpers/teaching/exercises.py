"""Checks an exercise on its value, its gradient, and whatever else it is about."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from types import FunctionType
from typing import Any

import numpy as np

from ..display.figures import COLOURS
from ..display.tables import Result, box, format_bytes, with_code
from ..tracing.entry import trace
from ..tracing.records import Trace
from .mismatches import ExpectedArrays, ExpectedLoss, Unsolved
from .probe import copied, readers_line
from .requirements import compile_once, too_wide, trace_of_call
from .trials import trials


@dataclass(frozen=True, repr=False)
class Feedback(Result):
    solved: bool
    status: str
    detail: str = ""

    def _summary(self) -> str:
        return "Solved." if self.solved else f"Exercise not solved yet: {self.status}."

    def __str__(self) -> str:
        return f"{self._summary()} {self.detail}".strip()

    def _repr_html_(self) -> str:
        html = f"<b>{escape(self._summary())}</b> {with_code(self.detail)}"
        return box(html.replace("\n", "<br>"), COLOURS["good" if self.solved else "neutral"])


@dataclass(frozen=True)
class Exercise:
    prepare: Callable[[], tuple[Any, ...]]
    gradient: bool = True
    vary: Sequence[str] = ()
    domain: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    rtol: float = 1e-4
    max_ops: int | None = None
    max_bytes: int | None = None
    max_peak: int | None = None
    dtype: str | None = None
    compiles: bool = False
    require: Callable[[Trace], str] | None = None

    @property
    def inputs(self) -> tuple[Any, ...]:
        """A fresh copy of the arguments, to try an answer on."""
        return self.prepare()[1]

    @functools.cached_property
    def _expected(self) -> tuple[tuple[Any, ...], list[Any]]:
        """The arguments that the budgets are for, and what the reference gives at each trial."""
        reference, *cases = self.prepare()
        expect, found = ExpectedLoss if self.gradient else ExpectedArrays, []
        for trial in trials(reference, cases, self.vary, self.domain):
            # A drawn point may be outside the reference's domain.
            with contextlib.suppress(*[Exception] * trial.drawn):
                found.append(expect(reference, trial, self.rtol))
        return cases[0], [expected for expected in found if expected.trusted]


def exercise(**options: Any) -> Callable[[Any], Exercise]:
    """Turn a function that returns `(reference, arguments, more arguments…)` into an exercise.

    It runs at the first check, and sees the notebook's names and plain functions as they are now,
    whatever is redefined later. Budgets apply at the first tuple of arguments. The options:

    - `vary`: names of the reference's arguments that are redrawn, besides the first.
    - `domain`: for an argument's name, the range `(low, high)` that it is drawn from.
    - `gradient=False`: compare the arrays that the function returns, and do not differentiate it.
    - `max_ops`, `max_bytes`, `max_peak`: budgets for both passes, as `trace` counts them.
    - `dtype`: the widest float type that a large array may have.
    - `compiles=True`: it must work under `jax.jit`, or `torch.compile(fullgraph=True)`.
    - `require`: a function of the `Trace` that returns a complaint, or "".
    - `rtol`: the relative tolerance, 1e-4 unless given.
    """

    def freeze(prepare: Any) -> Exercise:
        names = dict(prepare.__globals__)

        def rebound(f: Any) -> FunctionType:
            twin = FunctionType(f.__code__, names, f.__name__, f.__defaults__, f.__closure__)
            twin.__kwdefaults__ = f.__kwdefaults__
            return twin

        for name, value in prepare.__globals__.items():
            if isinstance(value, FunctionType) and value.__globals__ is prepare.__globals__:
                names[name] = rebound(value)
            elif name.startswith("_") and not name.startswith("__") and not callable(value):
                del names[name]  # a notebook's old outputs, which may be large
        return Exercise(rebound(prepare), **options)

    return freeze


def _explained(error: Exception) -> tuple[str, str]:
    """The reader's exception, with the innermost line of theirs that it passed through."""
    if isinstance(error, Unsolved):
        return error.args[0], error.args[1]
    if isinstance(error, NotImplementedError) and len(str(error)) < 80:
        return "a part is still to be written", str(error)
    message = str(error).strip().split("\n")[0][:400]
    if type(error).__name__ == "TracerArrayConversionError":
        message += ". JAX cannot follow a value into NumPy: use `jnp` here, not `np`."
    return f"it raises {type(error).__name__}", f"{readers_line(error)}\n{message}".strip()


def _requirements(task: Exercise, cost: Trace) -> str:
    """Raises Unsolved if one is not met; otherwise says what the answer costs."""
    right = "value and gradient are right" if task.gradient else "the result is right"
    ops, size = len(cost.operations), cost.forward.bytes + cost.backward.bytes
    spent = f"It allocates {format_bytes(size)} in {ops:,} operations"
    spent += f", with a peak of {format_bytes(cost.peak)}" * bool(task.max_peak)
    if task.dtype and (complaint := too_wide(cost, task.dtype)):
        raise Unsolved(f"{right}, but it does not stay in {task.dtype}", complaint)
    for used, budget, show in (
        (size, task.max_bytes, format_bytes),
        (ops, task.max_ops, "{:,} operations".format),
        (cost.peak, task.max_peak, lambda count: f"a peak of {format_bytes(count)}"),
    ):
        if budget is not None and used > budget:
            raise Unsolved(f"{right}, but over budget", f"{spent}; the budget is {show(budget)}.")
    if task.require and (complaint := task.require(cost)):
        raise Unsolved(f"{right}, but that is not all that was asked", complaint)
    return f" {spent}."


def _judge(attempt: Callable[..., Any], task: Exercise) -> Feedback:
    args, planned = task._expected
    if not planned:
        return Feedback(False, "it cannot be checked", "The reference is not finite at any input.")
    raised: list[Exception] = []

    @functools.wraps(attempt)
    def watched(*args: Any) -> Any:
        raised.clear()
        try:
            result = attempt(*args)
        except Exception as error:
            raised.append(error)  # the tracer may put advice of its own in its place
            raise
        if result is None:
            raise Unsolved("it returns nothing", "Is a `return` missing?")
        if task.gradient and math.prod(shape := tuple(getattr(result, "shape", ()))) != 1:
            raise Unsolved("it does not return one number", f"Its result has shape {shape}.")
        return result

    try:
        cost = None
        if any((task.max_ops, task.max_bytes, task.max_peak, task.dtype, task.require)):
            cost = (trace if task.gradient else trace_of_call)(watched, *copied(args))
            if cost.stopped:
                raise Unsolved("it costs too much to run", cost.stopped)
        planned[0].compare_value(watched)
        if task.compiles:
            try:
                compile_once(attempt, args, task.gradient)
            except Exception as error:
                raise Unsolved("it does not compile", _explained(error)[1]) from error
        for expected in planned[1:]:
            expected.compare_value(watched)
        for expected in planned if task.gradient else ():
            expected.compare_gradient(watched)
        spent = _requirements(task, cost) if cost else ""
    except Exception as error:
        mine = isinstance(error, Unsolved) or not raised
        return Feedback(False, *_explained(error if mine else raised[0]))
    right = "Value and gradient are right" if task.gradient else "The result is right"
    return Feedback(True, "solved", f"{right} at {len(planned)} sets of inputs.{spent}")


def check_exercise(
    attempt: Callable[..., Any],
    reference: Exercise | Callable[..., Any],
    *args: Any,
    max_bytes: int | None = None,
    max_ops: int | None = None,
    rtol: float = 1e-4,
    hint: str = "",
) -> Feedback:
    """Say whether `attempt` solves an exercise, in `.solved` and in words.

    `reference` is made by `exercise`, or is a function followed by its arguments and budgets.
    The attempt's value must match the reference's, and its gradient for the first argument must
    match float64 differences of the reference's value. Both are tried at the given arguments, and
    at seeded ones of other signs and scales. An error in the attempt is reported, not raised.
    """
    if not isinstance(reference, Exercise):
        given = (reference, args)
        reference = Exercise(lambda: given, rtol=rtol, max_ops=max_ops, max_bytes=max_bytes)
    elif args or max_bytes or max_ops:
        raise TypeError("An exercise brings its own arguments and budgets; pass nothing after it.")
    with np.errstate(all="ignore"):
        feedback = _judge(attempt, reference)
    if feedback.solved or not hint:
        return feedback
    return replace(feedback, detail=f"{feedback.detail} Hint: {hint}".strip())
