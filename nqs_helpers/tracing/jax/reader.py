"""Reads a jaxpr, nested ones included, into operations. It computes nothing."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jax.extend import core

from ..recording import Lifetime
from ..records import Array, Kind, Op
from ..source import Source
from .equations import bodies, describe, inside, operation, result_of, rule_of, scan_layout

_FREE = (Kind.VIEW, Kind.NEW_AXIS, Kind.SEED)
_EVENTS = (Kind.RULE, Kind.LINK, Kind.SEED, Kind.DIAGONAL, Kind.CHECKPOINT)


class Reader:
    """`escapes` holds an event for each variable whose value Python took."""

    def __init__(self, escapes: Mapping[Any, Op] | None = None) -> None:
        self.operations: list[Op] = []
        self.cuts: dict[int, Source] = {}  # by the id of their equation
        self._escapes = escapes or {}
        self._serial = itertools.count()
        self._passed_on: list[Array] = []  # made inside a branch, and alive beyond it

    def fresh(self, aval: Any, tracked: bool = False) -> Array:
        return describe(aval, next(self._serial), tracked)

    def read(self, jaxpr: Any, inputs: Sequence[Array], outer: Op) -> list[Array]:
        """Append the operations of `jaxpr`, which runs inside `outer`; return its results."""
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        known |= {var: self.fresh(var.aval) for var in jaxpr.constvars}

        def look_up(var: Any) -> Array:
            return self.fresh(var.aval) if isinstance(var, core.Literal) else known[var]

        for eqn in jaxpr.eqns:
            op = operation(eqn, outer, tuple(map(look_up, eqn.invars)))
            if rule := rule_of(eqn, op):
                self.operations.append(rule)
            if op.name in ("remat2", "checkpoint"):
                self.operations.append(replace(op, kind=Kind.CHECKPOINT))
            outputs = self._read_nested(eqn, op) if bodies(eqn) else self._read_plain(eqn, op)
            if eqn.params.get("name") == "_diag" and outputs[0].size > op.inputs[0].size:
                self.operations.append(replace(op, kind=Kind.DIAGONAL, outputs=tuple(outputs)))
            if op.name in ("swap", "addupdate") and op.tracked:  # a write to a ref
                known[eqn.invars[0]] = replace(op.inputs[0], tracked=True)
                self._link(op, op.inputs[1:], [known[eqn.invars[0]]] * len(op.inputs[1:]))
            known.update(zip(eqn.outvars, outputs, strict=True))
        for var in self._escapes.keys() & known.keys():
            self.operations.append(replace(self._escapes[var], inputs=(known[var],)))
        return list(map(look_up, jaxpr.outvars))

    def _read_plain(self, eqn: Any, op: Op) -> list[Array]:
        outputs = [
            self.fresh(var.aval, op.tracked and op.kind is not Kind.CUT) for var in eqn.outvars
        ]
        if op.kind in _FREE:
            outputs = [replace(outputs[0], key=op.inputs[0].key)]
        if op.kind is Kind.CUT and op.tracked:
            self.cuts[id(eqn)] = op.source
        info = eqn.params.get("lhs_spinfo") if op.name.startswith(("bcoo_", "bcsr_")) else None
        if info or op.name.endswith("_todense"):
            shape = tuple((info or outputs[0]).shape)
            matrix = replace(op.inputs[0], shape=shape, stored=op.inputs[0].size)
            op = replace(op, inputs=(matrix, *op.inputs[1:]))
        allocated = () if op.kind in (*_FREE, Kind.CUT) else tuple(outputs)
        self.operations.append(replace(op, outputs=tuple(outputs), allocated=allocated))
        return outputs

    def _link(self, op: Op, starts: Iterable[Array], ends: Iterable[Array]) -> None:
        for start, end in zip(starts, ends, strict=True):
            self.operations.append(replace(op, kind=Kind.LINK, inputs=(start,), outputs=(end,)))

    def _enter(self, op: Op, body: Any, given: Sequence[Array], fixed: int) -> list[Array]:
        """A body's inputs. Past the first `fixed`, any float may come to be differentiated."""
        variables = zip(body.invars[fixed:], given[fixed:], strict=True)
        inner = [self.fresh(var.aval, op.tracked) for var, _ in variables]
        self._link(op, given[fixed:], inner)
        return [*given[:fixed], *inner]

    def _read_nested(self, eqn: Any, op: Op) -> list[Array]:
        inner, within, given = bodies(eqn), inside(eqn, op), op.inputs
        if op.kind is not Kind.LOOP and len(inner) == 1 and _same_shapes(inner[0].invars, given):
            results = self.read(inner[0], given, within)
            if _same_shapes(eqn.outvars, results):
                return [result_of(op, array) for array in results]
        outputs = [self.fresh(var.aval, op.tracked) for var in eqn.outvars]
        if op.name == "cond":
            for body in inner:
                self._link(op, self.read(body, given[1:], within), outputs)
            self._link(op, given[:1] * len(outputs), outputs)
        elif op.name == "scan":
            fixed, carried = scan_layout(eqn)
            inputs = self._enter(op, inner[0], given, fixed)
            results = self.read(inner[0], inputs, within)
            self._link(op, results[:carried], inputs[fixed : fixed + carried])
            self._link(op, results, outputs)
        elif op.name == "while":
            test, body = eqn.params["cond_jaxpr"].jaxpr, eqn.params["body_jaxpr"].jaxpr
            tested, fixed = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
            inputs = self._enter(op, body, given[tested:], fixed)
            verdict = self.read(test, [*given[:tested], *inputs[fixed:]], within)
            self._link(op, self.read(body, inputs, within), inputs[fixed:])
            self._link(op, [*inputs[fixed:], *verdict * len(outputs)], outputs * 2)
        elif op.kind is not Kind.FACTORISATION and not _same_shapes(inner[0].invars, given):
            for body in inner:  # such as shard_map's, which sees a part of each input
                self.read(body, [self.fresh(var.aval, op.tracked) for var in body.invars], within)
        allocated = tuple(outputs) if op.name in ("scan", "custom_linear_solve") else ()
        self._passed_on += outputs if op.name == "cond" else []
        self.operations.append(replace(op, outputs=tuple(outputs), allocated=allocated))
        return outputs

    def costs(self, results: Iterable[Array]) -> tuple[tuple[Op, ...], tuple[Lifetime, ...]]:
        """The operations, and each array's life from where it is made to its last use."""
        operations = tuple(op for op in self.operations if op.kind not in _EVENTS)
        last = {a.key: place for place, op in enumerate(operations) for a in op.outputs + op.inputs}
        last |= {array.key: len(operations) - 1 for array in results}
        made = [(array, place) for place, op in enumerate(operations) for array in op.allocated]
        born = {
            a.key: place for place, op in reversed([*enumerate(operations)]) for a in op.outputs
        }
        made += [(array, born[array.key]) for array in self._passed_on]
        return operations, tuple(Lifetime(a.bytes, place, last[a.key]) for a, place in made)


def _same_shapes(variables: Any, arrays: Any) -> bool:
    return [getattr(var.aval, "shape", ()) for var in variables] == [a.shape for a in arrays]
