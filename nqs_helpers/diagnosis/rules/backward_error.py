"""f runs, but differentiating it raises."""

import textwrap
from collections.abc import Iterator

from ..evidence import Evidence, Fault, Rule


def find(evidence: Evidence) -> Iterator[Fault]:
    if failure := evidence.recording.failure:
        said = textwrap.shorten(str(failure.error).partition("\nThe error occurred")[0], 320)
        message = (
            "The loss runs, but because of this line it cannot be differentiated. "
            f"{type(failure.error).__name__}: {said}"
        )
        yield Fault(failure.cause, message, (failure.cause.name,))


RULE = Rule("backward-error", "12_backward_raised_an_error", find, explains=("lost-gradient",))
