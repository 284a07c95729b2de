"""Integers that may be symbolic, and may depend on data, so that a trace cannot branch on them."""

from typing import Any

import torch

# Past any axis, and within what the dispatcher's integers hold.
FAR = (1 << 62) - 1


def surely(condition: Any) -> bool:
    """Whether `condition` holds for every value of its symbols. A check that it leaves open is made at run time."""
    if not torch.compiler.is_dynamo_compiling() and not isinstance(condition, torch.SymBool):
        return bool(condition)
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # it loads SymPy

    return statically_known_true(condition)


def if_negative(value: Any, then: Any, otherwise: Any) -> Any:
    """`then if value < 0 else otherwise`, as arithmetic where `value` depends on data."""
    if isinstance(value, torch.SymInt) and not value.node.has_hint() and not surely(value >= 0):
        return otherwise + torch.sym_min(torch.sym_max(-value, 0), 1) * (then - otherwise)
    return then if value < 0 else otherwise
