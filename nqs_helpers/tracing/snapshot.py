"""Remembers what a function can reach, so that all of it can be put back.

Every undoing can be repeated without harm, so a restore that is interrupted is simply run again.
"""

import contextlib
import functools
import gc
import inspect
import operator
import random
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from .arrays import framework_of
from .source import is_own

T = TypeVar("T")

# A larger NumPy array is made read-only while f runs, and not copied.
MAX_COPIED_BYTES = 2**28
_ATOMS = (int, float, complex, str, bytes, type(None), np.generic)
_MISSING = object()


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_array(thing: Any) -> bool:
    return isinstance(thing, np.ndarray) or framework_of(thing) is not None


def _attributes(thing: Any) -> dict[str, Any]:
    if isinstance(thing, CellType):
        with contextlib.suppress(ValueError):  # an empty cell
            return {"cell_contents": thing.cell_contents}
        return {}
    if isinstance(thing, type):
        return dict(vars(thing))
    slots = (s for cls in type(thing).__mro__ for s in vars(cls).values())
    found = {}
    for slot in filter(inspect.ismemberdescriptor, slots):
        with contextlib.suppress(AttributeError):
            found[slot.__name__] = slot.__get__(thing)
    return found


class Snapshot:
    """The arguments are put back whole. What f reaches by name is searched for arrays,
    generators and the framework's objects, and is otherwise only cleared of tracers."""

    def __init__(self, on_run: Callable[[], Any]) -> None:
        self.on_run = on_run
        # The adapter's say: it may keep an object itself, or ask that all of it be kept.
        self.adopt: Callable[[Any], bool | None] = lambda _: None
        self.vet: Callable[[Any], None] = lambda _: None  # may refuse what a function names
        self.is_tracer: Callable[[Any], bool] = lambda _: False
        self.journal: list[Callable[[], Any]] = []  # undoes the current run's writes
        self._undo: list[Callable[[], Any]] = []
        self._seen: dict[tuple[int, bool], Any] = {}  # holding an object keeps its id its own
        self._locked: list[np.ndarray] = []
        self.keep_state(np.random.get_state, np.random.set_state)
        self.keep_state(random.getstate, random.setstate)
        self.keep_setting(sys.gettrace, sys.settrace)
        self.keep_setting(np.geterr, lambda modes: np.seterr(**modes))
        self._keep_sequence(warnings.filters, whole=True)

    def keep_state(self, get: Callable[[], Any], put: Callable[[Any], Any]) -> None:
        self._undo.append(functools.partial(put, get()))

    def keep_setting(self, get: Callable[[], Any], put: Callable[[Any], Any]) -> None:
        self.keep_state(get, lambda saved: get() == saved or put(saved))

    def around(self, work: Callable[[], T]) -> T:
        self.on_run()
        try:
            for array in self._locked:
                array.flags.writeable = False
            return work()
        finally:
            self.restore()

    def restore(self) -> None:
        for array in sorted(self._locked, key=lambda array: array.base is not None):
            array.flags.writeable = True
        for undo in (*reversed(self.journal), *reversed(self._undo)):
            undo()
        self.journal.clear()

    def keep(self, root: Any, whole: bool) -> None:
        waiting = [(root, whole)]
        while waiting:
            thing, whole = waiting.pop()
            if isinstance(thing, _ATOMS) or (id(thing), whole) in self._seen:
                continue
            self._seen[id(thing), whole] = thing
            adopted = self.adopt(thing)
            if adopted is not False and not self._keep_leaf(thing):
                waiting += self._keep_parts(thing, whole or bool(adopted))

    def _keep_leaf(self, thing: Any) -> bool:
        if isinstance(thing, np.ndarray):
            if thing.flags.writeable and thing.nbytes > MAX_COPIED_BYTES:
                self._locked.append(thing)
            elif thing.flags.writeable:
                self.keep_state(thing.copy, lambda saved: np.copyto(thing, saved))
                self.keep_setting(lambda: thing.shape, functools.partial(setattr, thing, "shape"))
        elif isinstance(thing, np.random.Generator):
            bits = thing.bit_generator
            self.keep_state(lambda: bits.state, functools.partial(setattr, bits, "state"))
        elif isinstance(thing, np.random.RandomState):
            self.keep_state(thing.get_state, thing.set_state)
        elif isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
            self.keep_state(thing.getstate, thing.setstate)
        else:
            return False
        return True

    def _keep_parts(self, thing: Any, whole: bool) -> list[tuple[Any, bool]]:
        """Keeps what an object holds directly, and returns that to be kept in turn."""
        if isinstance(thing, FunctionType):
            named = list(self._reached_by(thing))
            for part in named:
                self.vet(_attributes(part).get("cell_contents") if type(part) is CellType else part)
            return [(part, False) for part in named]
        if isinstance(thing, MethodType):
            return [(thing.__self__, False), (thing.__func__, False)]
        if isinstance(thing, functools.partial):
            return [(thing.func, False), (thing.args, whole), (thing.keywords, whole)]
        if isinstance(thing, property | staticmethod | classmethod):
            return [(part, False) for part in gc.get_referents(thing) if callable(part)]
        parts: list[Any] = []
        if hasattr(type(thing), "cache_clear"):
            self._undo.append(functools.partial(self._clear_cache, thing))
        if isinstance(thing, dict):
            parts += self._keep_mapping(thing, whole).values()
        elif isinstance(thing, list | set | deque | bytearray):
            parts += self._keep_sequence(thing, whole)
        elif isinstance(thing, tuple | frozenset):
            parts += thing
        cls = thing if isinstance(thing, type) else type(thing)
        package = sys.modules.get(cls.__module__)
        own = is_own(getattr(package, "__file__", None) or "")
        # The standard library's objects, such as loggers and locks, are not the model's.
        standard = cls.__module__.partition(".")[0] in sys.stdlib_module_names
        if isinstance(thing, type):
            parts += [*self._keep_attributes(thing, False), *thing.__bases__] if own else []
            return [(part, False) for part in parts]
        if not standard or isinstance(thing, CellType):
            parts += [cls, *self._keep_attributes(thing, whole)]
        if not standard or cls.__name__ in ("SimpleNamespace", "Namespace", "UserDict"):
            parts.append(getattr(thing, "__dict__", None))
        elif callable(thing):
            parts.append(getattr(thing, "__wrapped__", None))
        return [(part, whole) for part in parts]

    def _reached_by(self, f: FunctionType) -> Iterator[Any]:
        yield from (f.__defaults__, f.__kwdefaults__, getattr(f, "__wrapped__", None))
        if not is_own(f.__code__.co_filename):
            return
        yield from f.__closure__ or ()
        names = set(_names_in(f.__code__))
        named = [f.__globals__[name] for name in names & f.__globals__.keys()]
        modules = [m for m in named if isinstance(m, ModuleType)]
        own = [vars(m) for m in modules if is_own(getattr(m, "__file__", None) or "<frozen")]
        for scope in (f.__globals__, *own):
            if (id(scope), False) not in self._seen:
                self._seen[id(scope), False] = scope
                # Another thread may be using the names that f does not.
                self._keep_mapping(scope, whole=False, arrays=False)
            for name in names & scope.keys():
                if _is_array(scope[name]):
                    self._undo.append(functools.partial(scope.__setitem__, name, scope[name]))
                yield scope[name]

    def _has_tracer(self, thing: Any, depth: int = 4) -> bool:
        if self.is_tracer(thing):
            return True
        if not depth or callable(thing) or isinstance(thing, (*_ATOMS, ModuleType)):
            return False
        return any(self._has_tracer(part, depth - 1) for part in gc.get_referents(thing))

    def _clear_cache(self, cache: Any) -> None:
        if any(map(self._has_tracer, gc.get_referents(cache))):
            cache.cache_clear()

    def _spoilt(
        self, now: dict[Any, Any], saved: dict[Any, Any], owed: Callable[[Any], bool]
    ) -> list[Any]:
        changed = [k for k in now | saved if now.get(k, _MISSING) is not saved.get(k, _MISSING)]
        return [key for key in changed if owed(saved.get(key)) or self._has_tracer(now.get(key))]

    def _keep_mapping(self, mapping: dict[Any, Any], whole: bool, arrays: bool = True) -> Any:
        saved = dict(mapping.items())

        def undo() -> None:
            now = dict(mapping.items())
            for key in self._spoilt(now, saved, lambda old: whole or (arrays and _is_array(old))):
                if key in saved:
                    mapping[key] = saved[key]
                else:
                    del mapping[key]
            if whole and list(mapping) != list(saved):
                mapping.clear()
                mapping.update(saved)

        self._undo.append(undo)
        return saved

    def _keep_attributes(self, thing: Any, whole: bool) -> list[Any]:
        """Those that no `__dict__` of its own holds: slots, a cell's contents, a class's."""
        saved = _attributes(thing)
        base: Any = type if isinstance(thing, type) else object

        def undo() -> None:
            for name in self._spoilt(_attributes(thing), saved, lambda x: whole or _is_array(x)):
                with contextlib.suppress(AttributeError):  # read-only
                    if name in saved:
                        base.__setattr__(thing, name, saved[name])
                    else:
                        base.__delattr__(thing, name)

        if saved:
            self._undo.append(undo)
        return list(saved.values())

    def _keep_sequence(self, items: Any, whole: bool) -> Any:
        saved = list(items)

        def undo() -> None:
            same = len(items) == len(saved) and all(map(operator.is_, items, saved))
            replaced = len(items) == len(saved) and any(map(_is_array, saved[:1]))
            if not same and (whole or replaced or self._has_tracer(list(items))):
                items.clear()
                (items.update if isinstance(items, set) else items.extend)(saved)

        self._undo.append(undo)
        return saved
