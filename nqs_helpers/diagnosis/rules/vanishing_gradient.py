"""The cotangent dies at a saturated or dead activation, or fades through a stack."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...tracing.arrays import norm
from ...tracing.records import Kind, Op
from ...tracing.runner import Gradient
from ..convergence import is_at_a_minimum
from ..cotangents import DEAD, Cotangents, Hop, by_line, repeated
from ..dataflow import RELABELS, Flow
from ..evidence import Evidence, Fault, Rule

_ACTIVATIONS = (Kind.ACTIVATION, Kind.SIGMOID, Kind.SOFTMAX)
# A loss below this has converged, and a gradient below this share of it moves nothing.
_SMALL = 1e-3
# The powers of ten that must be lost; fewer if no parameter at all is left with a gradient.
_FADED, _FADED_FOR_ALL = -5, -3
# How far past its cap a step of training may leave a value.
_OVERSHOOT = 0.05
_FEW_UNITS = 4


def _dies(path: list[Hop], limit: float) -> Hop | None:
    hops = (hop for hop in path if hop.op.call.kind in _ACTIVATIONS and hop.gain < limit)
    return min(hops, key=lambda hop: hop.gain, default=None)


def _only_adds_up(op: Op) -> bool:
    scales = op.kind is Kind.SCALING and sum(array.tracked for array in op.inputs) < 2
    return scales or op.is_plain_sum or op.kind in (Kind.ADDITION, *RELABELS)


def _is_a_met_hinge(evidence: Evidence, hop: Hop) -> bool:
    """A bound on a term of the loss itself is flat once that term has nothing more to ask."""
    flow = evidence.flow
    bounds = _activations(evidence.recording.forward, hop)
    later = flow.downstream(op.outputs[0].key for op in bounds)[1]
    last = [op for op in (*bounds, *later) if op.outputs and op.call.kind is Kind.ACTIVATION][-1:]
    keys, rest = flow.downstream(op.outputs[0].key for op in last)
    return flow.loss in keys and all(map(_only_adds_up, rest))


def _activations(operations: Sequence[Op], hop: Hop) -> list[Op]:
    """The forward operations of the activations on its line."""
    on_line = (op for op in operations if op.phase == "forward" and op.source == hop.op.source)
    return [op for op in on_line if op.call.kind is hop.op.call.kind and op.outputs]


def _rests_on_its_bound(evidence: Evidence, hop: Hop) -> bool:
    """Training has pushed a value up to its cap, as it does CLIP's scale, and there it stays."""
    bounds = _activations(evidence.measurement.operations, hop)
    changes = (a.distance_to(op.outputs[0]) for op in bounds for a in op.inputs if a.tracked)
    return any(0 < change < _OVERSHOOT for change in changes)


def _is_off_by_chance(evidence: Evidence, hop: Hop) -> bool:
    """A hidden layer of very few units, with inputs of an ordinary size, is often off at first."""
    flow = Flow(evidence.measurement.operations)
    dead = [
        op for op in _activations(evidence.measurement.operations, hop) if not op.outputs[0].norm
    ]

    def is_narrow(op: Op) -> bool:
        hidden, given = op.outputs[0], max(op.inputs, key=lambda array: array.size)
        layers = (u for u in flow.users[hidden.key] if u.phase == "forward")
        operands = (a for u in layers if u.kind is Kind.PRODUCT for a in u.inputs)
        weights = [a for a in operands if a.key != hidden.key and len(a.shape) > 1]
        units = [n for array in weights for n in array.shape if n in hidden.shape]
        return max(units, default=math.inf) <= _FEW_UNITS and given.norm < given.size**0.5

    return bool(dead) and all(map(is_narrow, dead))


def _is_dead_end(hop: Hop) -> bool:
    return hop.gain <= DEAD / 2 and hop.op.call.kind is Kind.ACTIVATION


_HARMLESS = (_is_a_met_hinge, _rests_on_its_bound, _is_off_by_chance)


def _is_pushed_outwards(evidence: Evidence, hop: Hop, index: int) -> bool:
    """The best value is the bound itself, as for a policy that has found the best action."""
    pushes = (evidence.gradient.arrays[index].conj() * evidence.runner.values()[index]).real
    outwards = -pushes.sum() > 0.98 * np.abs(pushes).sum()
    # An exponential that underflows is far from its target, whichever way it is pushed.
    made = (op.outputs[0] for op in _activations(evidence.measurement.operations, hop))
    return outwards and any(array.norm > 0.5 for array in made)


def _fades(path: list[Hop], name: str) -> Fault | None:
    hops = repeated(path, times=4)
    lost = sum(hop.gain for hop in hops)
    if lost >= _FADED:
        return None
    activations = [hop for hop in hops if hop.op.call.kind in _ACTIVATIONS]
    worst = min(by_line(activations or hops), key=lambda hop: hop.gain).op
    message = (
        f"On its way back to {name}, the gradient shrinks to {10**lost:.0e} of its size. It "
        "loses a part at each repeat of this line."
    )
    layers = (f"stack({name})" for name in worst.call.names)
    general = "stack-of-sigmoids" if worst.call.kind is Kind.SIGMOID else "stack"
    return Fault(worst, message, (*layers, general))


def _pull(gradient: Gradient, values: Sequence[np.ndarray], index: int) -> float:
    """A parameter in large units, such as joules, has a small gradient for that reason alone."""
    return gradient.norms[index] * norm(values[index]) / max(values[index].size, 1) ** 0.5


def find(evidence: Evidence) -> Iterator[Fault]:
    evidence.require_finite()
    parameters, gradient = evidence.recording.parameters, evidence.gradient
    small = _SMALL * abs(gradient.loss)
    reached = [
        i for i, p in enumerate(parameters) if p.declared and p.array.key in evidence.flow.matters
    ]
    values = evidence.runner.values()
    starved = [
        i for i in reached if gradient.norms[i] < small and _pull(gradient, values, i) < small
    ]
    # A scan's layers are stacked in one array, the first of them in front.
    stacks = [
        i
        for i in reached
        if gradient.arrays[i].ndim > 2 and norm(gradient.arrays[i][:1]) < 1e-5 * gradient.norms[i]
    ]
    if abs(gradient.loss) < _SMALL or not starved + stacks:
        return
    cotangents, nothing_learns = Cotangents(evidence.measurement), starved == reached
    for i in sorted(starved, key=lambda i: -gradient.norms[i])[-64:][::-1] + stacks:
        path = cotangents.path(evidence.measurement.gradients[i], weakest=i not in starved)
        name, shape = parameters[i].name, parameters[i].array.shape
        hop = _dies(path, _FADED_FOR_ALL if nothing_learns else _FADED) if i in starved else None
        harmless = (test(evidence, hop) for test in _HARMLESS if hop and _is_dead_end(hop))
        if not nothing_learns and any(harmless):
            continue
        if hop and (is_at_a_minimum(evidence) or _is_pushed_outwards(evidence, hop, i)):
            continue
        if hop:
            share = "none" if hop.gain <= DEAD / 2 else f"{10**hop.gain:.0e}"
            message = (
                f"This line's activation is flat for these inputs: it passes back {share} of the "
                f"gradient, so {name} cannot learn, though the loss is {gradient.loss:.3g}."
            )
            yield Fault(hop.op, message)
            return
        # That an RNN forgets its first state is no fault.
        is_layer = sum(n > 1 for n in shape) > 1 or nothing_learns
        if is_layer and (fault := _fades(path, name)):
            yield fault
            return


RULE = Rule("vanishing-gradient", "14_it_does_not_learn", find, explains=("rounding-error",))
