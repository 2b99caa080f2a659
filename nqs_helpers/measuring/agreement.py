"""Whether two results, from either framework, are the same numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..tracing.arrays import framework_of, leaves, to_numpy

# Entries this low in both results are a mask's, and would drown the differences in the rest.
_MASK = np.float64(-1e9)


class Leaf(NamedTuple):
    path: str
    keys: tuple[str, ...]
    numbers: Any
    dtype: str


def _arrays(result: Any) -> Iterator[tuple[str, Any]]:
    """A jagged tensor counts as the list of its rows."""
    for path, leaf in leaves(result):
        jagged = framework_of(leaf) == "torch" and leaf.is_nested
        yield from leaves(leaf.unbind(), path) if jagged else [(path, leaf)]


def snapshot(result: Any) -> list[Leaf]:
    """A copy of every array, which a later call can neither overwrite nor delete."""
    return [
        Leaf(
            f"result{path}",
            tuple(re.findall(r"[^.\[\]']+", path)),  # the same for a field and a dict's key
            _numbers(leaf).copy(),
            str(getattr(leaf, "dtype", "float64")),
        )
        for path, leaf in _arrays(result)
        if leaf is not None
    ]


def _numbers(leaf: Any) -> Any:
    """A NumPy array or, so that a sparse matrix is never made dense, a SciPy one."""
    from scipy import sparse

    if framework_of(leaf) == "torch" and "sparse" in str(leaf.layout):
        entries = leaf.detach().to_sparse_coo().coalesce()
        if entries.sparse_dim() != 2:
            return to_numpy(entries.to_dense())
        return sparse.csr_array(
            (to_numpy(entries.values()), to_numpy(entries.indices())), leaf.shape
        )
    return sparse.csr_array(leaf) if sparse.issparse(leaf) else to_numpy(leaf)


def _rounding(dtypes: str) -> float:
    return 5e-2 if "float16" in dtypes else 1e-3 if "32" in dtypes or "x64" in dtypes else 1e-7


def _places(nest: list[Leaf]) -> list[tuple[int, set[str]]]:
    """Each leaf's depth and names. A container of one, as torch's `grad` gives, adds no depth."""
    nodes = {leaf.keys[: i + 1] for leaf in nest for i in range(len(leaf.keys))}
    children = Counter(node[:-1] for node in nodes)
    places = []
    for leaf in nest:
        forks = [children[leaf.keys[:i]] > 1 for i in range(len(leaf.keys))]
        places.append((sum(forks), {key for key in leaf.keys if not key.isdigit()}))
    return places


def disagreement(left: list[Leaf], right: list[Leaf], rtol: float | None, atol: float) -> str:
    """How two snapshots differ; empty if they agree."""
    if not left or not right:
        return "one returns nothing, so there is no result to check"
    has_numbers = any(leaf.numbers.dtype.kind in "biufc" for leaf in left)
    if len(left) != len(right):
        return f"one holds {len(left)} arrays and the other {len(right)}"
    if {leaf.keys for leaf in left} == {leaf.keys for leaf in right}:
        left, right = (sorted(nest, key=lambda leaf: leaf.keys) for nest in (left, right))
    for a, b, here, there in zip(left, right, _places(left), _places(right), strict=True):
        renumbered = a.keys != b.keys and len(a.keys) == len(b.keys) and here[1] == there[1]
        if renumbered or here[0] != there[0] or (here[1] - there[1] and there[1] - here[1]):
            return f"one has {a.path} where the other has {b.path}"
        x, y, name = a.numbers, b.numbers, a.path
        if x.dtype.kind not in "biufc" or y.dtype.kind not in "biufc":
            if has_numbers and np.array_equal(x, y):  # such as a model's activation function
                continue
            return f"{name} is not a number or an array"
        if x.shape != y.shape:
            return f"{name} has shapes {x.shape} and {y.shape}"
        if 0 in x.shape:
            continue
        x, y = (z if z.dtype.kind in "fc" else z.astype(float) for z in (x, y))
        if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
            masked = (x == y) & (x.real <= _MASK)
            x, y = (x, y) if masked.all() else (x[~masked], y[~masked])
        scale = np.maximum(abs(x).max(), abs(y).max())
        if not np.isfinite(scale):
            return f"{name} holds a NaN or an infinity"
        gap = abs(x - y).max()
        rounding = 0 if "int" in a.dtype and "int" in b.dtype else _rounding(a.dtype + b.dtype)
        if gap > atol + scale * (rounding if rtol is None else rtol):
            return f"{name} differs by {gap / scale:.2g} times its size"
    return ""


def _buffers(result: Any) -> set[int]:
    """Where each array's memory starts, so that a view counts as the array that it views."""
    found = {id(result)} if isinstance(result, list | dict) else set()
    for _, leaf in _arrays(result):
        while isinstance(leaf, np.ndarray) and hasattr(leaf.base, "shape"):
            leaf = leaf.base
        if framework_of(leaf) == "torch" and "strided" in str(leaf.layout):
            found.add(leaf.untyped_storage().data_ptr())
        elif isinstance(leaf, np.ndarray):
            found.add(leaf.ctypes.data)
        elif hasattr(leaf, "shape") and not np.isscalar(leaf):
            found.add(id(leaf))
    return found - {0}  # torch's address for an empty tensor


def share_memory(results: list[Any]) -> bool:
    """Whether two of the results hold the same buffer."""
    found = [address for result in results for address in _buffers(result)]
    return len(set(found)) < len(found)
