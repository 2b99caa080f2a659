"""Picks the adapter that a function's arguments call for, and cleans up after it."""

import io
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .arrays import framework_of, leaves
from .records import Trace
from .runner import Limits, Problem, Runner
from .snapshot import Snapshot

MAX_OPS = 200_000
MAX_BYTES = 2**30

T = TypeVar("T")

# Random state and the adapters' patches are global, so calls take turns.
_TURN = threading.RLock()


def _adapter(problem: Problem) -> Callable[[Problem, Snapshot], Runner]:
    if not callable(problem.f):
        raise TypeError(
            f"Pass the function and then its arguments, as in (loss, params); "
            f"f is a {type(problem.f).__name__}, which cannot be called."
        )
    found = {}
    for path, leaf in leaves(problem.args, "args"):
        found[framework_of(leaf)] = path
        if isinstance(leaf, Iterator) and not isinstance(leaf, io.IOBase):
            raise TypeError(f"{path} is an iterator, which f would use up. Pass a list or a batch.")
    if "jax" in found and "torch" in found:
        raise TypeError(
            f"The arguments mix frameworks: {found['jax']} is a JAX array and {found['torch']} "
            "a torch tensor. Convert one, with jnp.asarray or torch.as_tensor."
        )
    if "jax" in found:
        from .jax.runner import JaxRunner

        return JaxRunner
    if "torch" in found:
        from .torch.runner import TorchRunner

        return TorchRunner
    raise TypeError(
        "There is nothing to differentiate: no argument holds a JAX array or a torch tensor. "
        "Pass the parameters after f, converted with jnp.asarray or torch.as_tensor."
    )


def with_runner(
    problem: Problem, job: Callable[[Runner], T], on_run: Callable[[], Any] = lambda: None
) -> T:
    """Do a job with a runner, and leave no trace of it, however it ends."""
    adapter = _adapter(problem)
    with _TURN:
        snapshot = Snapshot(on_run)
        try:
            return snapshot.around(lambda: job(adapter(problem, snapshot)))
        finally:
            snapshot.restore()  # again, in case an interrupt cut the last one short


def trace(
    f: Callable[..., Any],
    *args: Any,
    has_aux: bool = False,
    max_ops: int = MAX_OPS,
    max_bytes: int = MAX_BYTES,
) -> Trace:
    """Record every operation in the gradient of `f(*args)`, with its bytes and source line.

    `f` returns a real scalar, a result with a `.loss`, or with `has_aux=True` a pair
    `(loss, anything)`. The first argument (an array, a nest of arrays or a module) is
    differentiated, and in torch so is every other tensor that requires a gradient.

    A JAX trace counts the jaxpr, with every branch of a `cond`, before XLA fuses it. It computes
    only what a Python `if` needs.
    A torch trace counts what eager mode runs, and stops before it allocates an array over
    `max_bytes`. The few results whose size cannot be foreseen, such as `unique`'s or a sparse
    one's, stop it just after.
    Both stop after `max_ops` operations, and then say so in `.stopped`.
    Your objects are put back, as `diagnose` describes.

    >>> import torch
    >>> cost = trace(lambda x: x.exp().sum(), torch.ones(1000))
    >>> cost.forward.bytes, cost.backward.largest, cost.peak
    (4004, 4000, 8004)
    """
    problem = Problem(f, args, Limits(max_ops, max_bytes), has_aux)
    return with_runner(problem, lambda runner: runner.trace())
