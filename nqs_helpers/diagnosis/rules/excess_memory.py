"""One line's temporaries or saved values make most of the peak, and dwarf what goes in and out."""

from collections import defaultdict
from collections.abc import Iterator

from ...display.tables import format_bytes
from ...tracing.records import Array, Kind, Op
from ...tracing.source import Source
from ..dataflow import RELABELS, Flow
from ..evidence import Evidence, Fault, Rule

MIN_PEAK, _MIN_READY_MADE_PEAK = 12 * 2**20, 256 * 2**20
_DWARFS = 32
# More repeats than a stack of layers has.
_MIN_STEPS = 100


def _blown_up(evidence: Evidence, flow: Flow, peak: int) -> Fault | None:
    """An array of all pairs, made from small ones and soon reduced again."""
    made = [(a, op) for op in evidence.recording.trace.forward.operations for a in op.allocated]
    tracked = ((a, op) for a, op in made if a.tracked and op.kind is not Kind.LOOP)
    biggest, op = max(tracked, key=lambda pair: pair[0].bytes, default=(None, None))
    if biggest is None or op is None or biggest.bytes * 10 < peak:
        return None

    def is_huge(array: Array) -> bool:
        return array.size * 4 > biggest.size and array.width > 0

    while huge := [array for array in op.inputs if is_huge(array)]:
        maker = flow.maker(max(huge, key=lambda array: array.tracked), op)
        if maker is None:
            return None  # the data is as big
        op = maker
    family = [op, *flow.downstream([op.outputs[0].key], lambda _, array: is_huge(array))[1]]
    weights = flow.copies(parameter.array.key for parameter in evidence.recording.parameters)
    kinds = [member.kind for member in family]
    # A wide layer's activations are ordinary, and a matrix that is factorised must be whole.
    is_layer = any(
        m.kind in (Kind.PRODUCT, Kind.GATHER) and a.key in weights for m in family for a in m.inputs
    )
    attention = Kind.SOFTMAX in kinds and kinds.count(Kind.PRODUCT) > 1
    only_products = {*kinds} <= {Kind.PRODUCT, *RELABELS} and kinds.count(Kind.PRODUCT) > 1
    ordinary = (is_layer or op.kind is Kind.PRODUCT) and not attention and not only_products
    # A ready-made attention is a choice of the library's, until it is very large.
    ready_made = op.call.owner == "library" or any(
        member.kind is Kind.SOFTMAX and member.call.serial == op.call.serial for member in family
    )
    ordinary |= attention and ready_made and peak < _MIN_READY_MADE_PEAK
    given = max((array.size for array in op.inputs), default=biggest.size)
    if ordinary or Kind.FACTORISATION in kinds or given * _DWARFS > biggest.size:
        return None
    message = (
        f"This line makes a {op.outputs[0]} array, {biggest.size // given:,} times the size of its "
        f"inputs. With its copies and cotangents, memory peaks at {format_bytes(peak)}."
    )
    return Fault(op, message, ("attention" if attention else "products" if only_products else "*",))


def _saved_steps(evidence: Evidence, flow: Flow, peak: int) -> Fault | None:
    """What a long loop keeps of every step, for the backward pass alone."""
    recording = evidence.recording
    if evidence.events(Kind.CHECKPOINT) or any(
        op.call.kind is Kind.CHECKPOINT for op in recording.operations
    ):
        return None
    forward = recording.trace.forward.operations
    saved: dict[Source, list[tuple[Op, Array, int]]] = defaultdict(list)
    kept = {life.born for life in recording.lifetimes if life.last >= len(forward)}
    for op in (forward[place] for place in sorted(kept) if place < len(forward)):
        if op.kind is Kind.LOOP:
            stacked = (a for a in op.allocated if a.shape and a.shape[0] >= _MIN_STEPS)
            saved[op.source] += [(op, a, a.shape[0]) for a in stacked if not flow.users[a.key]]
        else:
            saved[op.source] += [(op, array, 1) for array in op.allocated]
    loops = [found for found in saved.values() if sum(steps for *_, steps in found) >= _MIN_STEPS]
    keys = {array.key for found in loops for _, array, _ in found}
    total = sum(array.bytes for found in loops for _, array, _ in found)
    arrays = (a for op in forward for a in op.inputs + op.outputs if a.key not in keys)
    if total * 2 < peak or total < _DWARFS * max((array.bytes for array in arrays), default=0):
        return None
    worst = max(loops, key=lambda found: sum(a.bytes for _, a, _ in found))
    message = (
        f"The backward pass keeps values from every step of this loop: {format_bytes(total)}, "
        f"of a peak of {format_bytes(peak)}."
    )
    return Fault(worst[0][0], message, ("loop",))


def find(evidence: Evidence) -> Iterator[Fault]:
    trace = evidence.recording.trace
    if trace.peak >= MIN_PEAK:
        flow = Flow(trace.forward.operations)
        searches = (search(evidence, flow, trace.peak) for search in (_saved_steps, _blown_up))
        yield from [*filter(None, searches)][:1]


RULE = Rule("excess-memory", "13_out_of_memory", find)
