"""Runs the rules over one program, and gathers a report."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ..tracing.entry import with_runner
from ..tracing.runner import Limits, Problem
from .advice import advice
from .evidence import Evidence, Fault, Rule
from .layers import layers_of
from .report import Finding, Report
from .rules import RULES

MAX_OPS = 50_000
MAX_BYTES = 2**28
KINDS = tuple(dict.fromkeys(rule.kind for rule in RULES))

T = TypeVar("T")


def examine(problem: Problem, job: Callable[[Evidence], T], comments: bool = True) -> T:
    from tqdm import tqdm

    storing = "NQS_HELPERS_STORING_OUTPUTS" in os.environ
    text = "Checking the gradient: {n} runs so far, in {elapsed}"
    with tqdm(bar_format=text, delay=4, leave=False, miniters=1, disable=storing) as progress:
        return with_runner(problem, lambda runner: job(Evidence(runner, comments)), progress.update)


def _finding(evidence: Evidence, rule: Rule, fault: Fault) -> Finding:
    op, section = fault.op, rule.section or rule.kind
    message = fault.message + f" This happens inside {op.call.module}." * bool(op.call.module)
    fix = advice(evidence.recording.framework, section, (*fault.hints, *op.call.names, op.name))
    line = op.source
    return Finding(rule.kind, line.filename, line.line, message, fix, rule.chapter, section)


def findings_of(evidence: Evidence, rules: Sequence[Rule]) -> tuple[list[Finding], dict[str, str]]:
    """One finding of each kind for a line, less the consequences of others; and the skips."""
    findings: dict[tuple[str, Any], Finding] = {}
    skipped: dict[str, str] = {}
    for rule in rules:
        faults, reason = evidence.apply(rule)
        if reason:
            skipped.setdefault(rule.kind, reason)
        causes = (cause for cause in RULES if rule.kind in cause.explains)
        if faults and not any(evidence.apply(cause)[0] for cause in causes):
            for fault in faults:
                if not evidence.silenced(rule.kind, fault.op.source):
                    findings.setdefault(
                        (rule.kind, fault.op.source), _finding(evidence, rule, fault)
                    )
    return list(findings.values()), skipped


def diagnose(
    f: Callable[..., Any],
    *args: Any,
    has_aux: bool = False,
    ignore: Iterable[str] = (),
    max_ops: int = MAX_OPS,
    max_bytes: int = MAX_BYTES,
) -> Report:
    """Name the pitfalls in the gradient of `f(*args)`, each with its line and a fix.

    `f` is differentiated as in `trace`. Chapter 11 lists the kinds of finding. `ignore` silences
    whole kinds, and the comment `# diagnose: ignore[lost-gradient]` one kind on one line.

    It stops after `max_ops` operations, at an array over `max_bytes`, or after 64 × `max_bytes`
    in all, and reports what it has seen; `.skipped` then says what was left unchecked.

    `f` runs up to 40 times if it is healthy, and more to place a fault. However the call ends,
    these are put back: the arguments and all that they hold; the arrays, generators, modules and
    optimisers that `f` reaches; and the frameworks' random state and settings. A list or counter
    of your own outside the arguments keeps what `f` adds to it, except for JAX's tracers. What
    could not be undone is refused: an optimiser's step, a lazy module, an iterator as an argument,
    a write to a tensor with an older graph, and a write to a NumPy array of over 256 MiB.
    A Python generator that `f` reaches cannot be rewound, and one of JAX keys is refused: take
    what you need from it beforehand.

    >>> import torch
    >>> def loss(w):
    ...     return (w**2).sum() + w.detach().abs().sum()
    >>> [finding.kind for finding in diagnose(loss, torch.ones(3)).findings]
    ['lost-gradient']
    """
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if unknown := ignored - set(KINDS):
        raise ValueError(f"Cannot ignore {sorted(unknown)}: the kinds are {', '.join(KINDS)}.")

    def report(evidence: Evidence) -> Report:
        findings, skipped = findings_of(evidence, [r for r in RULES if r.kind not in ignored])
        checked = tuple(kind for kind in KINDS if kind not in ignored and kind not in skipped)
        return Report(findings, checked, skipped, layers_of(evidence))

    return examine(Problem(f, args, Limits(max_ops, max_bytes), has_aux), report)


def assert_no_findings(
    f: Callable[..., Any], *args: Any, allow_skipped: bool = False, **options: Any
) -> None:
    """For your test suite: raise `AssertionError`, with the report, if `diagnose` finds a pitfall.

    A check that could not run fails too, unless you pass `allow_skipped=True`. Other options,
    such as `ignore`, go to `diagnose`.

    >>> import jax.numpy as jnp
    >>> assert_no_findings(lambda w: jnp.sum(jnp.tanh(w)), jnp.ones(3))
    """
    __tracebackhide__ = True
    report = diagnose(f, *args, **options)
    if report.findings:
        raise AssertionError(str(report))
    if report.skipped and not allow_skipped:
        raise AssertionError(f"{report}\nTo accept the skipped checks, pass allow_skipped=True.")
