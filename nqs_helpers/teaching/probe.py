"""Runs a function for the exercise checker. Its only way into the tracer's insides."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..tracing.arrays import framework_of, leaves, to_numpy
from ..tracing.entry import MAX_BYTES, MAX_OPS, with_runner
from ..tracing.runner import Limits, Problem, Run, Runner
from ..tracing.source import Source, is_own

PACKAGE = Path(__file__).parent.parent


def readers_line(error: BaseException) -> str:
    """The innermost line of the reader's that the error passed through, or ""."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        line = Source(frame.f_code.co_filename, number)
        if is_own(line.filename) and not Path(line.filename).is_relative_to(PACKAGE):
            return f"In {frame.f_code.co_name}, line {number}: {line.text}"
    return ""


def copied(nest: Any, change: Callable[[np.ndarray], np.ndarray] = np.copy) -> Any:
    """A copy that shares no array with `nest`, and whose arrays have been through `change`."""
    if isinstance(nest, np.ndarray):
        return np.asarray(change(nest), nest.dtype)
    if framework_of(nest) == "jax":
        jnp = sys.modules["jax"].numpy
        is_key = not jnp.issubdtype(nest.dtype, jnp.number) and nest.dtype != bool
        return nest if is_key else jnp.asarray(change(to_numpy(nest)), nest.dtype)
    if framework_of(nest) == "torch":
        twin = nest.detach().clone()
        entries = twin._values() if twin.is_sparse else twin
        entries = twin.values() if twin.is_sparse_csr else entries
        entries.copy_(entries.new_tensor(change(to_numpy(entries))))
        return twin.requires_grad_(nest.requires_grad)
    if hasattr(nest, "named_parameters"):
        module = copy.deepcopy(nest)
        for parameter in module.parameters():
            parameter.data = copied(parameter.data, change)
        return module
    if isinstance(nest, Mapping):
        return {key: copied(value, change) for key, value in nest.items()}
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))(copied(value, change) for value in nest)
    return float(change(np.array(nest))) if isinstance(nest, float) else nest


@contextlib.contextmanager
def _float64(framework: str) -> Iterator[Callable[[Any], Any]]:
    if framework == "jax":
        jax = sys.modules["jax"]
        narrow = lambda x: getattr(x, "dtype", None) in ("float32", "float16", "bfloat16")  # noqa: E731
        with jax.enable_x64():
            yield lambda a: jax.tree.map(lambda x: x.astype("float64") if narrow(x) else x, a)
        return
    import torch
    from torch.utils._pytree import tree_map

    def wide(x: Any) -> Any:
        if isinstance(x, torch.dtype) and x.is_floating_point:
            return torch.float64
        is_float = isinstance(x, torch.nn.Module) or (torch.is_tensor(x) and x.is_floating_point())
        return x.double() if is_float else x

    class Wide(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
                return wide(args[0]).double()
            return func(*tree_map(wide, args), **tree_map(wide, kwargs or {}))

    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with Wide():
            yield lambda a: tree_map(wide, a)
    finally:
        torch.set_default_dtype(default)


@dataclass
class Probe:
    """`point` and `gradient` follow the order of `values`. `wide` means all in float64.

    No call changes `args`. The gradient is dense, and is zero where none arrives.
    """

    f: Callable[..., Any]
    args: tuple[Any, ...]

    def __post_init__(self) -> None:
        self.framework = next(filter(None, (framework_of(x) for _, x in leaves(self.args))))
        self.gradient = functools.cache(self._gradient)

    def values(self) -> dict[str, np.ndarray]:
        """The first argument's float arrays, each under its path within it, as in `['w']`."""
        found = {path: to_numpy(x) for path, x in leaves(self.args[0]) if framework_of(x)}
        return {path: x for path, x in found.items() if x.dtype.kind in "fc"}

    def loss(self, point: Mapping[int, np.ndarray] = {}, wide: bool = False) -> float:
        if not wide:
            return float(self.f(*copied(self.args)).item())
        with _float64(self.framework) as widen:
            first, *rest = widen(copied(self.args))
            flat = [leaf for _, leaf in leaves(first)]
            paths = [path for path, _ in leaves(first)]
            for place, value in point.items():
                i = paths.index([*self.values()][place])
                if self.framework == "torch":
                    flat[i].data = flat[i].new_tensor(value)
                else:
                    flat[i] = sys.modules["jax"].numpy.asarray(value)
                    first = sys.modules["jax"].tree.structure(first).unflatten(flat)
            return float(self.f(first, *rest).item())

    def _bare_gradient(self) -> list[np.ndarray] | None:
        """Far quicker than the tracer, which is left with what a bare `grad` cannot do."""
        first, *rest = copied(self.args)
        arrays = [leaf for _, leaf in leaves(first)]
        if not all(str(getattr(x, "dtype", "")).endswith(("float32", "float64")) for x in arrays):
            return None
        if self.framework == "jax":
            return [to_numpy(x) for _, x in leaves(sys.modules["jax"].grad(self.f)(first, *rest))]
        if any(x.is_sparse or x.is_sparse_csr for x in arrays):
            return None
        wanted = [x.requires_grad_() for x in arrays]
        grad = sys.modules["torch"].autograd.grad
        found = grad(self.f(first, *rest), wanted, materialize_grads=True)
        return [to_numpy(array.to_dense()) for array in found]

    def _gradient(self, wide: bool) -> list[np.ndarray]:
        with contextlib.suppress(Exception):  # the tracer will raise it, if it is the answer's own
            if not wide and (found := self._bare_gradient()):
                return found

        def declared(runner: Runner) -> list[np.ndarray]:
            if failure := runner.recording.failure:
                raise failure.error
            pairs = zip(runner.recording.parameters, runner.gradient(Run(wide)).arrays, strict=True)
            return [array for parameter, array in pairs if parameter.declared]

        return with_runner(Problem(self.f, copied(self.args), Limits(MAX_OPS, MAX_BYTES)), declared)
