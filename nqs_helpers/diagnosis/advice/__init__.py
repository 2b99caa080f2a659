"""One cure for each operation, in a table for each framework.

A table has a part for each section of the book. A key lists the names that its advice is for,
and "*" is for any other. `both.toml` holds what reads the same in the two frameworks.
"""

import functools
import tomllib
from collections.abc import Iterable
from pathlib import Path


@functools.cache
def table(framework: str) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for name in ("both", framework):
        text = Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
        for section, entries in tomllib.loads(text).items():
            cures = {key: cure for keys, cure in entries.items() for key in keys.split()}
            sections.setdefault(section, {}).update(cures)
    xp = "jnp" if framework == "jax" else "torch"
    return {
        s: {k: cure.replace("xp.", f"{xp}.") for k, cure in c.items()} for s, c in sections.items()
    }


def advice(framework: str, section: str, names: Iterable[str]) -> str:
    cures = table(framework)[section]
    return next(
        cures[name]
        for name in (*(n.strip("_").replace(" ", "_") for n in names), "*")
        if name in cures
    )
