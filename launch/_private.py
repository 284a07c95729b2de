"""The names that torch does not promise to keep. One that a new torch lacks costs its own feature, and no other.

The rules for Inductor and DTensor use more of them, and are loaded only when those are in use.
"""

import contextlib
import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

import torch

Operator = torch._ops.OpOverload  # an operator of torch.ops

LACKING: list[str] = []


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        LACKING.append(name)
        return None


def _lack(name: str) -> str:
    return f"torch {torch.__version__} has no {name.replace(':', '.')}"


def _needed(name: str, feature: str) -> Any:
    """If it is missing, a function that says so."""

    def refuse(*args: Any) -> None:
        raise RuntimeError(f"{_lack(name)}, which tilemove needs for {feature}; upgrade tilemove, or downgrade torch")

    return _find(name) or refuse


def _optional(name: str, otherwise: Any, loss: str | None = None) -> Any:
    if (found := _find(name)) is None and loss:
        warnings.warn(f"{_lack(name)}, so {loss}", stacklevel=2)
    return otherwise if found is None else found


def _probe(name: str, answer: Any, more: str = "") -> Any:
    return _optional(name, lambda *args: answer, f"tilemove's calls all take the slower way, by the dispatcher{more}")


# What tells a plain eager call from one that torch must see.
transforms_active = _probe("torch._C:_are_functorch_transforms_active", False, ", and torch.func cannot differentiate")
dispatch_modes = _probe("torch._C:_len_torch_dispatch_stack", 0)
jit_tracing = _probe("torch._C:_is_tracing", False)
dynamo_callback = _probe("torch._C:_dynamo.eval_frame.get_eval_frame_callback", None)
has_storage = _probe("torch._C:_has_storage", False)
is_zero_tensor = _probe("torch:Tensor._is_zerotensor", False)
_probe("torch.autograd.forward_ad:_current_level", None)
CAN_PROBE = not LACKING

increment_version = _optional("torch._C:_increment_version", torch.autograd.graph.increment_version)
any_requires_grad = _optional(
    "torch._C:_any_requires_grad", lambda *tensors: any(t is not None and t.requires_grad for t in tensors)
)
TensorGuards = _find("torch._C:_dynamo.guards.TensorGuards")
assume = _optional("torch:_check", lambda condition: None)
disable_dynamo = _optional("torch:_disable_dynamo", torch.compiler.disable)
set_frame_strategy = _find("torch._C:_dynamo.eval_frame.set_code_exec_strategy")
FrameStrategy = _find("torch._C:_dynamo.eval_frame._FrameExecStrategy")
SKIP_FRAME = _find("torch._C:_dynamo.eval_frame._FrameAction.SKIP")
without_dispatch_modes = _optional("torch._C:_DisableTorchDispatch", contextlib.nullcontext)
is_functional = _optional("torch:_is_functional_tensor", lambda tensor: True)
negative_view = _needed("torch:_neg_view", "writing to a negative view")
is_fake = _needed("torch._subclasses.fake_tensor:is_fake", "tracing a size of None")

below_autograd = _needed("torch._C:_AutoDispatchBelowAutograd", "gradients, compiling and tracing")
keys_after = _needed("torch._C:_dispatch_keyset_full_after", "gradients, compiling and tracing")
forward_ad_enabled = _optional("torch._C:_is_fwd_grad_enabled", lambda: True)
set_forward_ad = _needed("torch.autograd.forward_ad:_set_fwd_grad_enabled", "gradients")
unpack_dual = _optional("torch:_unpack_dual", lambda x, level: torch.autograd.forward_ad.unpack_dual(x))

SingleLevelFunction = _optional("torch.autograd.function:_SingleLevelFunction", torch.autograd.Function)
allow_single_level: Callable[[], Any] = (
    _needed("torch.autograd.function:_SingleLevelFunction", "torch.func")
    if SingleLevelFunction is torch.autograd.Function
    else _needed("torch._functorch.utils:enable_single_level_autograd_function", "torch.func")
)
transform_levels = _optional(
    "torch._C:_functorch.get_interpreter_stack", lambda: None, "torch.func.functionalize cannot take tilemove's writes"
)
FunctionalTensorMode = _optional(
    "torch._subclasses.functional_tensor:FunctionalTensorMode", None, "tilemove's compiled writes copy their targets"
)

jit_state = _needed("torch._C:_get_tracing_state", "torch.jit.trace")
jit_value = _needed("torch._C:_get_value_trace", "torch.jit.trace")

_dispatched_in_python = _optional("torch._ops:get_cached_ops", tuple)


# Private attributes of torch's objects. Tests keep them out of the modules that a plain call loads.
def schema_of(op: Operator) -> torch.FunctionSchema:
    return op._schema


def parameters_of(op: Operator) -> list[torch.Argument]:
    return op._schema.arguments


def destroy(library: torch.library.Library) -> None:
    """Remove a library's kernels. A compile notes which keys have one, and would then call a null pointer."""
    library._destroy()
    for op in _dispatched_in_python():
        op._dispatch_cache.clear()
