"""Probabilities go into a function that expects logits."""

from collections.abc import Iterator

from ...tracing.records import ARITHMETIC, Kind, Op
from ..dataflow import Flow
from ..evidence import Evidence, Fault, Rule

_EXPECT_LOGITS = {
    Kind.SOFTMAX: (Kind.SOFTMAX, Kind.LOG_SOFTMAX, Kind.LOG_SIGMOID),
    # A softmax over gates that a sigmoid has squashed is a design, so it is left alone.
    Kind.SIGMOID: (Kind.SIGMOID, Kind.LOG_SOFTMAX, Kind.LOG_SIGMOID),
}
_TAKE_LOGITS = {kind for kinds in _EXPECT_LOGITS.values() for kind in kinds}


def _weighs_its_input(flow: Flow, maker: Op, softmax: Op) -> bool:
    """In pooling, a softmax of probabilities makes the weights for those same probabilities."""
    users = (op for op in flow.users[maker.outputs[0].key] if op.kind is Kind.SCALING)
    others = (flow.origin(array, op) for op in users for array in op.inputs)
    return any(op and op.call.serial == softmax.call.serial for op in others)


def find(evidence: Evidence) -> Iterator[Fault]:
    flow = evidence.flow
    for op in evidence.recording.forward:
        if op.kind not in _TAKE_LOGITS or not op.inputs or not op.inputs[0].tracked:
            continue
        maker = flow.origin(op.inputs[0], op)
        # A slice may come between, and noise or a temperature inside the function that takes them.
        while maker and (
            maker.kind is Kind.SLICE
            or (maker.kind in ARITHMETIC and maker.call.serial == op.call.serial)
        ):
            maker = flow.origin(max(maker.inputs, key=lambda array: array.tracked), maker)
        if not maker or maker.call.serial == op.call.serial or _weighs_its_input(flow, maker, op):
            continue
        if op.kind in _EXPECT_LOGITS.get(maker.kind, ()) and op.outputs[0].key in flow.matters:
            name = op.kind.name.lower().replace("_", "-")
            name = f"a cross-entropy or a {name}" if "log" in name else f"a second {name}"
            code = "" if op.source == maker.source else f", in `{op.source.text}`"
            yield Fault(
                maker,
                f"This line's {maker.kind.name.lower()} makes probabilities, and then {name} "
                f"takes them for logits{code}. They lie between 0 and 1, so the "
                "model can never be confident, and its gradient is weak.",
            )


RULE = Rule("double-softmax", "14_it_does_not_learn", find, explains=("vanishing-gradient",))
