"""With every cut held, autodiff still differs from finite differences.

Each suspect is put to a test of its own, so that a harmless one is not blamed for another's fault.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...tracing.entry import with_runner
from ...tracing.records import DRAWS, Kind, Op
from ...tracing.source import Source
from ..evidence import Evidence, Fault, Rule, Unavailable, at
from . import kink

_MAX_RULES = 24
# Healthy programs mostly agree to better than this.
_FAINT = 1e-7
_HUGE = 1e20
_MISMATCH = "This hand-written derivative does not match its function. {} Is that intended?"
_UNSOLVED = "This solver's derivative assumes an exact solution of the problem as stated. {}"


def _mismatch(rule: Op, slopes: str) -> Fault:
    message = _UNSOLVED if rule.call.kind is Kind.SOLVER else _MISMATCH
    return Fault(rule, message.format(slopes), (rule.name, "*"))


def _fails_alone(evidence: Evidence, rule: Op) -> bool | None:
    try:
        alone = evidence.runner.isolate(rule.source)
        verdict = alone and with_runner(alone, lambda runner: Evidence(runner).check.verdict)
    except Exception:  # it cannot be run without the rest of the program
        return None
    return None if verdict in (None, "unsettled") else verdict == "differs"


def _hidden_writes(evidence: Evidence, only_tracked: bool) -> Iterator[Fault]:
    """Only a write to memory that the graph also uses can corrupt the gradient."""
    arrays = (a for op in evidence.recording.forward if op.tracked for a in op.inputs + op.outputs)
    used = {array.key for array in arrays if array.tracked or not only_tracked}
    for op in evidence.recording.forward:
        if op.kind is Kind.OVERWRITTEN:
            message = "This line uses a NumPy array that is overwritten before it is read again."
            yield Fault(op, message, ("numpy",))
        elif (
            op.kind is Kind.HIDDEN_WRITE
            and op.call.owner != "framework"
            and op.inputs[0].key in used
        ):
            yield Fault(op, "This line writes behind autograd's back.", ("write",))


def _recomputation(evidence: Evidence) -> Iterator[Fault]:
    """A checkpoint that computes something else the second time."""
    if not any(op.call.kind is Kind.CHECKPOINT for op in evidence.recording.operations):
        return
    first, operations = defaultdict(list), evidence.measurement.operations
    for op in operations:
        if op.outputs and op.phase == "forward" and op.call.within:
            first[op.name].append(op)
    again = [op for op in operations if op.outputs and op.call.kind is Kind.CHECKPOINT]

    def is_new(op: Op) -> bool:
        known = (earlier.outputs[0].norm for earlier in first[op.name])
        return op.tracked and not any(
            math.isclose(op.outputs[0].norm, n, rel_tol=1e-5) for n in known
        )

    for op in [op for op in again if first[op.name] and is_new(op)][:1]:
        redrawn = any(other.kind in DRAWS for other in again)
        what = "draws other random numbers" if redrawn else "computes other values"
        message = f"In the backward pass this checkpoint {what} than it did in the forward pass."
        original = first[op.name][0]
        yield Fault(
            at(original, original.call.within), message, ("redrawn" if redrawn else "recomputed",)
        )


def _faint_errors(evidence: Evidence) -> Iterator[Fault]:
    """A rule may be wrong in a term that is too small a part of the whole to fail the check."""
    for op in _rules(evidence):
        if op.call.owner == "user" and _fails_alone(evidence, op):
            yield _mismatch(op, "Its share of the slope is small.")


def find(evidence: Evidence) -> Iterator[Fault]:
    probe = evidence.check
    fixed = [parameter.name for parameter in evidence.recording.parameters if not parameter.movable]
    if probe.verdict != "agrees":
        yield from _causes(evidence)
    elif probe.gap > _FAINT * probe.scale + probe.noise:
        yield from _faint_errors(evidence)
    if fixed:
        raise Unavailable(f"The loss also reads a value made beforehand from {', '.join(fixed)}.")


def _rules(evidence: Evidence) -> list[Op]:
    return list(evidence.events(Kind.RULE).values())[:_MAX_RULES]


def _swallowing_mask(evidence: Evidence) -> Source | None:
    """Even in float64 the sum does not move with the scores, though autodiff takes it to."""
    sums = (op for op in evidence.measurement.operations if op.kind is Kind.ADDITION and op.tracked)
    huge = (op for op in sums if any(_HUGE < array.norm < math.inf for array in op.inputs))
    return next((op.source for op in huge), None)


def _unexplained(evidence: Evidence, symptom: str) -> Unavailable:
    if line := next(iter(evidence.events(Kind.SURROGATE)), None):
        symptom = f"At {line}, quantisation or max_norm gives a surrogate slope by design."
    elif not evidence.recording.stopped and (line := _swallowing_mask(evidence)):
        symptom += (
            f" At {line}, a mask is so large that it swallows what it is added to. If a row is "
            "masked in full, as left padding's are, leave its position out of the loss."
        )
    return Unavailable(symptom)


def _causes(evidence: Evidence) -> Iterator[Fault]:
    probe = evidence.check
    # No solver is exact, so a gap within the slack is not held against one.
    suspects = (
        op for op in _rules(evidence) if op.call.kind is not Kind.SOLVER or probe.verdict != "close"
    )
    verdicts = [(op, _fails_alone(evidence, op)) for op in suspects]
    failing = [op for op, fails in verdicts if fails]
    others = []
    if probe.verdict == "differs":
        others = [*_recomputation(evidence)]
        at_a_corner = kink.accounts_for_the_gap(evidence)
        others += [] if at_a_corner else [*_hidden_writes(evidence, bool(failing or others))][:1]
        # A rule that is right on its first call may go wrong on a later one.
        calls = Counter(op.source for op in evidence.recording.forward if op.kind is Kind.RULE)
        untested = (
            op
            for op, fails in verdicts
            if op.call.owner == "user" and (fails is None or calls[op.source] > 1)
        )
        if not failing and not others and not at_a_corner:
            failing = [*untested][:1]
            if not failing:
                symptom = f"{evidence.slopes(probe)} No line could be shown to cause that."
                raise _unexplained(evidence, symptom)
    elif probe.verdict == "unsettled" and not failing:
        raise _unexplained(evidence, "The loss is too rough: each step gives another slope.")
    slopes = evidence.slopes(probe) if failing or others else ""
    yield from (_mismatch(op, slopes) for op in failing)
    yield from (Fault(f.op, f"{f.message} {slopes}", f.hints) for f in others)


RULE = Rule("wrong-gradient", "07_buffers_and_shadows", find, explains=("rounding-error",))
