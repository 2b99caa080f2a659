"""A term of the loss depends on the parameters only by counting or comparing, so it is flat."""

from collections.abc import Iterator

from ...tracing.records import Array, Kind, Op
from ..dataflow import Flow
from ..evidence import Evidence, Fault, Rule
from . import rounded_value, stranded_layer


def _is_added_to_the_loss(flow: Flow, op: Op) -> bool:
    if op.kind is not Kind.ADDITION or not op.tracked or op.outputs[0].size != 1:
        return False
    keys, later = flow.downstream([op.outputs[0].key])
    return flow.loss in keys and all(array.size == 1 for user in later for array in user.outputs)


def _is_constant(op: Op, array: Array) -> bool:
    return not array.tracked


def find(evidence: Evidence) -> Iterator[Fault]:
    flow = evidence.flow
    known = [f.op for m in (rounded_value, stranded_layer) for f in evidence.apply(m.RULE)[0]]
    sums = [op for op in evidence.recording.forward if _is_added_to_the_loss(flow, op)]
    terms = (array.key for op in sums for array in op.inputs if not array.tracked)
    keys = {key for term in terms for key in flow.upstream(term, _is_constant)}
    makers = (op for op in evidence.recording.forward if any(a.key in keys for a in op.outputs))
    for op in makers if keys and not known else ():
        if not op.tracked or op.call.ruled or op.call.owner != "user" or op.outputs[-1].width:
            continue
        # A decision that also picks differentiated values, as in a max-margin loss, is in use.
        users = flow.downstream([op.outputs[-1].key], _is_constant)[1]
        if all(any(user is added for added in sums) for user in users if user.tracked):
            message = (
                "A term of the loss depends on the parameters only through this line's counting "
                "or comparing, so its gradient is zero and it trains nothing. Is that intended?"
            )
            yield Fault(op, message, ("decision",))
            return


RULE = Rule("lost-gradient", "07_buffers_and_shadows", find)
