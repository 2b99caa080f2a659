"""What torch's operators mean, what they write to, and how much they will allocate."""

import functools
import math
import re
from typing import Any

import torch

from ..records import ARITHMETIC, Array, Kind, Op, kinds_by_name
from .tensors import dtype_name, is_inexact, is_sparse, mapped, tensors_in

_KINDS = kinds_by_name(
    {
        Kind.VIEW: "_unsafe_view",
        Kind.NEW_AXIS: "unsqueeze",
        Kind.TILE: "expand repeat",
        Kind.CAST: "_to_copy clone copy fill",
        Kind.SLICE: "select slice diagonal diagonal_copy trace",
        Kind.GATHER: "index index_select gather embedding take _embedding_bag"
        " _embedding_bag_forward_only",
        Kind.WRITE: "select_scatter slice_scatter",
        Kind.SCATTER: "index_put _index_put_impl index_add index_copy scatter scatter_add put"
        " scatter_reduce index_reduce",
        Kind.MASK: "where masked_fill masked_scatter index_fill",
        Kind.DIAGONAL: "diag_embed",
        Kind.ADDITION: "add sub rsub",
        Kind.SCALING: "mul div",
        Kind.SUM: "sum mean nansum linalg_vector_norm mse_loss smooth_l1_loss huber_loss",
        Kind.PRODUCT: "mm mv bmm addmm addmv baddbmm convolution convolution_backward"
        " _euclidean_dist _cdist_forward",
        Kind.ROUND: "round floor ceil trunc sign floor_divide",
        Kind.ACTIVATION: "relu relu6 tanh hardtanh hardsigmoid hardswish softplus gelu silu elu"
        " selu mish threshold clamp clamp_min clamp_max clip maximum minimum exp erf prod",
        Kind.SOFTMAX: "softmax _softmax _safe_softmax gumbel_softmax scaled_dot_product_attention",
        Kind.SIGMOID: "sigmoid",
        Kind.LOG_SOFTMAX: "_log_softmax logsumexp nll_loss_forward nll_loss2d_forward",
        Kind.LOG_SIGMOID: "log_sigmoid_forward binary_cross_entropy_with_logits",
        Kind.QUANTISATION: "_fused_moving_avg_obs_fq_helper"
        " fake_quantize_per_tensor_affine_cachemask fake_quantize_per_channel_affine_cachemask"
        " _fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
        Kind.RANDOM: "rand randn rand_like randn_like normal uniform exponential log_normal cauchy"
        " _standard_gamma _sample_dirichlet",
        Kind.DISCRETE_DRAW: "geometric bernoulli multinomial poisson randint randperm",
    }
)
_FACTORISATION = re.compile(r"linalg|cholesky|solve")
_COMPARISONS = {"gt", "ge", "lt", "le", "eq", "ne", "maximum", "minimum", "fmax", "fmin"}
_CLAMPS = {"clamp", "clamp_min", "clamp_max", "hardtanh", "threshold"}
_BENT_AT_ZERO = {"relu", "leaky_relu", "_prelu_kernel", "elu", "abs", "sign", "sgn"}
_ONE_COPY = ("flash_attention_for_cpu_backward", "mse_loss", "smooth_l1_loss", "huber_loss")
_DENSE_FROM_SPARSE = {"_to_dense", "to_dense", "mm", "bmm", "addmm", "_sparse_addmm"}
# Their schemas do not admit that they update running statistics.
_WRITE_IN_SECRET = re.compile(r"batch_norm(?!.*backward)|fused_moving_avg")


@functools.cache
def kind_of(name: str) -> Kind:
    """For an operator, or for the Python function of the same name."""
    default = Kind.FACTORISATION if _FACTORISATION.search(name) else Kind.OTHER
    return _KINDS.get(name.rstrip("_"), default)


def written_by(func: Any, args: tuple[Any, ...], options: dict[str, Any]) -> list[torch.Tensor]:
    if _WRITE_IN_SECRET.search(func.__name__):
        return list(tensors_in(args[3:7]))
    if not func._schema.is_mutable:
        return []
    targets = [
        args[position] if position < len(args) else options.get(argument.name)
        for position, argument in enumerate(func._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]
    return list(tensors_in(targets))


def scratch_bytes(op: Op) -> int:
    """About what a kernel holds while it runs: copies of its operands, in its own layout."""
    sizes = [array.bytes for array in op.inputs]
    if op.name == "convolution":
        return max(sizes[0], op.outputs[0].bytes)
    if op.name == "convolution_backward":
        return sizes[0] + sizes[1]
    if op.name.endswith(_ONE_COPY):
        return sizes[0]
    if op.kind in ARITHMETIC:  # an operand of another dtype, such as a mask, is cast first
        made = op.outputs[0]
        cast = sum(array.size for array in op.inputs if array.shape and array.dtype != made.dtype)
        return cast * made.bytes // max(made.size, 1)
    return 0


def _entries_at_most(nest: Any) -> float:
    if isinstance(nest, list | tuple):
        return math.prod(map(_entries_at_most, nest))
    size = nest.numel() if isinstance(nest, torch.Tensor) else nest
    return min(max(abs(size), 1.0), 1e30) if isinstance(size, int | float) else 1.0


def predict(func: Any, args: tuple[Any, ...], options: dict[str, Any], limit: int) -> Array | None:
    """The largest result of an operator, from a run on shapes alone, if it might pass `limit`."""
    name, inputs = func.overloadpacket.__name__, list(tensors_in(args))
    # eye(n) and diag(x) square their input, and no entry takes more than 16 bytes.
    if (
        func.is_view
        or func._schema.is_mutable
        or 16 * min(_entries_at_most(args), 1e30) ** 2 < limit
    ):
        return None
    if any(tensor.is_meta for tensor in inputs) or str(options.get("device")) == "meta":
        return None
    sparse = list(map(is_sparse, inputs))
    if options.get("layout") not in (None, torch.strided) or (
        any(sparse) and (name not in _DENSE_FROM_SPARSE or (len(sparse) > 1 and all(sparse[-2:])))
    ):
        return None
    if name == "addmm" and sparse[0]:
        return None
    if any(sparse):
        shape = (*inputs[-2].shape[:-1], inputs[-1].shape[-1]) if inputs[1:] else inputs[0].shape
        return _array(shape, inputs[0].dtype)
    if torch.Tag.pointwise in func.tags and len({t.shape for t in inputs if t.ndim}) == 1:
        widest = max(inputs, key=lambda tensor: tensor.nbytes)
        return _array(widest.shape, widest.dtype)

    def on_meta(x: Any) -> Any:
        return torch.empty(x.shape, dtype=x.dtype, device="meta") if torch.is_tensor(x) else x

    device = {"device": "meta"} if any(a.name == "device" for a in func._schema.arguments) else {}
    try:
        results = func(*mapped(on_meta, args), **mapped(on_meta, options) | device)
    except Exception:  # its size depends on values, so it is checked afterwards
        return None
    arrays = (_array(tensor.shape, tensor.dtype) for tensor in tensors_in(results))
    return max(arrays, key=lambda array: array.bytes, default=None)


def _array(shape: Any, dtype: torch.dtype) -> Array:
    return Array(tuple(shape), dtype_name(dtype), math.prod(shape) * dtype.itemsize)


def count_ties(name: str, args: tuple[Any, ...]) -> int:
    """How many entries of an operator's input sit exactly on one of its corners."""
    name, x = name.rstrip("_"), args[0] if args else None
    if not isinstance(x, torch.Tensor) or not is_inexact(x) or is_sparse(x) or not x.numel():
        return 0
    if name in _BENT_AT_ZERO or name == "linalg_vector_norm":
        return int((x == 0).sum())
    if name in _COMPARISONS or name in _CLAMPS:
        bounds = args[1:2] if name == "threshold" else args[1:3]
        return sum(int((x == bound).sum()) for bound in bounds if bound is not None)
    if name in ("max", "amax", "min", "amin"):
        dim = args[1] if len(args) > 1 else ()
        extreme = (x.amax if "max" in name else x.amin)(dim, keepdim=True)
        return int((x == extreme).sum()) - extreme.numel()
    return 0
