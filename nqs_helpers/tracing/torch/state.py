"""Tells a snapshot how to put back torch's settings, tensors and modules."""

import contextlib
import functools
import warnings
import weakref
from typing import Any, cast

import torch
import torch._dynamo
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimisers
from torch.quasirandom import SobolEngine
from torch.utils import _python_dispatch as dispatch

from .. import source
from ..snapshot import Snapshot
from .tensors import is_sparse, storage_of

_C: Any = torch._C
_new_parameter = torch.nn.Parameter.__new__
_VARIABLES: Any = type(torch.autograd.Variable)


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _keep_depth(snapshot: Snapshot, depth: Any, pop: Any) -> None:
    snapshot.keep_setting(depth, lambda saved: [pop() for _ in range(depth() - saved)])


def _keep_attribute(snapshot: Snapshot, owner: Any, name: str) -> None:
    snapshot.keep_setting(lambda: vars(owner)[name], functools.partial(setattr, owner, name))


def keep_settings(snapshot: Snapshot) -> None:
    snapshot.keep_state(torch.get_rng_state, torch.set_rng_state)
    if torch.cuda.is_initialized():
        snapshot.keep_state(torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all)
    # A cached cast would carry one run's weights into the next.
    snapshot.keep_state(tuple, lambda _: torch.clear_autocast_cache())
    for get, put in (
        (torch.is_grad_enabled, _C._set_grad_enabled),
        (torch.get_default_dtype, torch.set_default_dtype),
        (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        (torch.get_num_threads, torch.set_num_threads),
        (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
        (_C._get_mkldnn_enabled, _C._set_mkldnn_enabled),
        (_C._get_cudnn_enabled, _C._set_cudnn_enabled),
        (_C._get_cudnn_benchmark, _C._set_cudnn_benchmark),
        (_C._get_cudnn_deterministic, _C._set_cudnn_deterministic),
        (_C._get_flash_sdp_enabled, _C._set_sdp_use_flash),
        (_C._get_mem_efficient_sdp_enabled, _C._set_sdp_use_mem_efficient),
        (_C._get_cudnn_sdp_enabled, _C._set_sdp_use_cudnn),
    ):
        snapshot.keep_setting(get, put)
    # Undone in reverse: the older switch overwrites the newer ones, and cannot be read beside them.
    for backend in (torch.backends.cuda.matmul, cast(Any, torch.backends.mkldnn).matmul):
        get = functools.partial(getattr, backend, "fp32_precision")
        snapshot.keep_setting(get, functools.partial(setattr, backend, "fp32_precision"))
    with contextlib.suppress(RuntimeError):
        snapshot.keep_state(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision)
    for device in ("cpu", "cuda"):
        for pair in (
            (torch.is_autocast_enabled, torch.set_autocast_enabled),
            (torch.get_autocast_dtype, torch.set_autocast_dtype),
        ):
            snapshot.keep_setting(*(functools.partial(f, device) for f in pair))
    _keep_depth(snapshot, _autocast_depth, torch.autocast_decrement_nesting)
    _keep_depth(snapshot, _C._len_torch_function_stack, _C._pop_torch_function_stack)
    _keep_depth(snapshot, _C._len_torch_dispatch_stack, dispatch._pop_mode)
    _keep_attribute(snapshot, torch._dynamo.eval_frame, "_stance")
    _keep_attribute(snapshot, torch.nn.Parameter, "__new__")
    snapshot.keep(modules._global_forward_pre_hooks, whole=True)
    snapshot.keep(modules._global_forward_hooks, whole=True)
    snapshot.keep(optimisers._global_optimizer_pre_hooks, whole=True)


def adopt(snapshot: Snapshot, thing: Any) -> bool | None:
    if isinstance(thing, torch.nn.UninitializedParameter | torch.nn.UninitializedBuffer):
        raise ValueError(
            "A lazy module has uninitialised parameters, and initialising them cannot be undone. "
            "Call the model once first."
        )
    if isinstance(thing, torch.Generator):
        snapshot.keep_state(thing.get_state, thing.set_state)
    if isinstance(thing, torch.Tensor | torch.Generator):
        return False  # the journal saves a tensor when it is first changed
    if isinstance(thing, torch.nn.Module):  # a parametrisation changes its class
        snapshot.keep_setting(lambda: type(thing), functools.partial(setattr, thing, "__class__"))
    stateful = torch.nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler
    return isinstance(thing, stateful | torch.amp.GradScaler | SobolEngine) or None


def _refuse_step(*_: Any) -> None:
    raise ValueError(
        "The function takes an optimiser's step, which would train the model on every call. "
        "Pass one that only computes the loss."
    )


def _new_variable(cls: type, *args: Any, **options: Any) -> Any:
    """`Variable(x)` cuts the graph where no mode can see it."""
    tracked = args and torch.is_tensor(args[0]) and args[0].requires_grad
    return type.__call__(cls, *((args[0].detach(), *args[1:]) if tracked else args), **options)


def _unpatch_variable() -> None:
    if "__call__" in vars(_VARIABLES):
        del _VARIABLES.__call__


class Journal:
    """Saves each older tensor, generator and module just before one run first changes it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.made: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.written: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.new_parameters: dict[int, torch.Tensor] = {}
        self.modules: dict[torch.nn.Module, None] = {}  # those that ran, in order
        self.first_node = _C._autograd._get_sequence_nr()
        self._snapshot, self._undo = snapshot, snapshot.journal
        self._saved: dict[int, Any] = {}  # holding an object keeps its id its own

    def prepare(self) -> None:
        """Changes what `keep_settings` has saved."""
        _C._set_grad_enabled(True)
        torch.clear_autocast_cache()
        # Otherwise a compiled function that meets a dispatch mode stays uncompiled for good.
        torch.compiler.set_stance("force_eager")
        # The first becomes a finding if it matters, and the second is about our own hook.
        warnings.filterwarnings("ignore", "Converting a tensor with requires_grad|.*global hooks")
        torch.nn.Parameter.__new__ = staticmethod(self._new_parameter)  # type: ignore[method-assign]
        self._undo.append(_unpatch_variable)
        _VARIABLES.__call__ = _new_variable
        modules.register_module_forward_pre_hook(self._keep_module)
        optimisers.register_optimizer_step_pre_hook(_refuse_step)

    def _new_parameter(self, cls: Any, data: Any = None, requires_grad: bool = True) -> Any:
        """`nn.Parameter(x)` cuts the graph where no mode can see it."""
        tracked = torch.is_tensor(data) and data.requires_grad
        parameter = _new_parameter(cls, data.detach() if tracked else data, requires_grad)
        if not tracked:
            self.new_parameters[id(parameter)] = parameter
        return parameter

    def _keep_module(self, module: torch.nn.Module, _: Any) -> None:
        if module in self.modules:
            return
        self.modules[module] = None
        # Inside functional_call a module holds borrowed tensors, which torch itself takes back.
        borrowed = any(f.f_code.co_name == "_functional_call" for f in source.stack())
        if not borrowed and not self.new_parameters:
            self._snapshot.keep(module, whole=True)

    def _first_sight(self, thing: Any) -> bool:
        new = id(thing) not in self._saved
        self._saved.setdefault(id(thing), thing)
        return new

    def is_older(self, tensor: torch.Tensor) -> bool:
        """Whether it has a graph that was built before the call."""
        # Asking for a node makes a Python object of it, which a long graph cannot afford.
        if tensor.is_leaf or storage_of(tensor) in self.made:
            return False
        node: Any = tensor.grad_fn
        return node is not None and node._sequence_nr() < self.first_node

    def keep_tensor(self, tensor: torch.Tensor) -> None:
        """All but its values: its shape, its memory, its gradient, its hooks and its version."""
        if tensor.is_nested or storage_of(tensor) in self.made or not self._first_sight(tensor):
            return
        if tensor._base is not None:
            self.keep_tensor(tensor._base)
        data, leaf, needed = tensor.data, tensor.is_leaf, tensor.requires_grad
        version = None if tensor.is_inference() else tensor._version
        has_grad = leaf or tensor.retains_grad
        grad = tensor.grad if has_grad else None
        hooks = [(name, dict(getattr(tensor, name) or {})) for name in _HOOKS]

        def undo() -> None:
            if leaf and not tensor.is_leaf and tensor._base is None:
                tensor.detach_()
            if not is_sparse(tensor):
                tensor.data = data
            if tensor.is_leaf and version is not None:
                tensor.requires_grad_(needed)
            if has_grad and (tensor.is_leaf or tensor.retains_grad):
                tensor.grad = grad
            for name, saved in hooks:
                for key in (getattr(tensor, name) or {}).keys() - saved:
                    del getattr(tensor, name)[key]
            if version is not None:
                _C._autograd._unsafe_set_version_counter((tensor,), (version,))

        self._undo.append(undo)
        if grad is not None:
            tensor.grad = None

    def keep_values(self, tensor: torch.Tensor) -> None:
        storage = storage_of(tensor)
        if storage in self.made or tensor.is_meta:
            return
        self.keep_tensor(tensor)
        if self._first_sight(storage):
            saved = storage.clone()

            def undo() -> None:
                if storage.nbytes() != saved.nbytes():
                    storage.resize_(saved.nbytes())
                storage.copy_(saved)

            self._undo.append(undo)

    def before_write(self, tensor: torch.Tensor) -> None:
        root = tensor if tensor._base is None else tensor._base
        if torch.is_grad_enabled() and self.is_older(root):
            raise ValueError(
                "The loss writes in place to a tensor whose graph was built before the call, and "
                "that graph could not be put back. Write to a .clone() of it."
            )
        self.keep_values(tensor)
        self.written.add(storage_of(tensor))

    def keep_generator(self, generator: torch.Generator) -> None:
        self._undo.append(functools.partial(generator.set_state, generator.get_state()))


_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
