"""One rule to a file. Findings come in this order, causes first."""

from importlib import import_module

from ..evidence import Rule

_FILES = (
    "backward_error",
    "indexed_loop",
    "densified_matrix",
    "scattered_entries",
    "diagonal_matrix",
    "tiled_array",
    "unread_product",
    "table_lookup",
    "changed_width",
    "truncated_data",
    "unregistered_parameter",
    "silent_broadcast",
    "double_softmax",
    "nonfinite_gradient",
    "cut",
    "rounded_value",
    "discarded_update",
    "stranded_layer",
    "constant_term",
    "unreached_parameter",
    "wrong_gradient",
    "kink",
    "vanishing_gradient",
    "exploding_gradient",
    "rounding_error",
    "excess_memory",
)
RULES: tuple[Rule, ...] = tuple(import_module(f".{name}", __name__).RULE for name in _FILES)
