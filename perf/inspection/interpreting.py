"""Run a `@triton.jit` kernel in Triton's interpreter, with no TRITON_INTERPRET.

This patches Triton for the length of a launch, so only the commands and the tests use it, never a user's call.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy
import triton.language as tl
from triton.runtime import JITFunction, interpreter

from tilemove.launch._runtime.backends import SIMT, Backend
from tilemove.perf.inspection.replacing import replaced


@functools.cache
def _interpreted(function: Callable[..., Any]) -> Any:
    return interpreter.InterpretedFunction(function)


def _call_helper(helper: Any, *args: Any, **kwargs: Any) -> Any:
    # Triton's own version patches the whole language again on each call, and never undoes that.
    return _interpreted(helper.fn).rewrite()(*args, **kwargs)


def run(kernel: Any, grid: tuple[int], args: dict[str, Any]) -> None:
    """The caller holds a lock: the interpreter's state is global."""
    builder, patch_tensor = interpreter.interpreter_builder, interpreter._patch_lang_tensor

    def patch_tensor_for_numpy(tensor: Any, scope: Any) -> None:
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())  # Triton 3.6's fails on NumPy 2.4

    with numpy.errstate(all="ignore"), contextlib.ExitStack() as undo:
        for owner, name, value in (
            (JITFunction, "__call__", _call_helper),
            (interpreter.InterpretedFunction, "__call__", _call_helper),
            (interpreter, "_patch_lang_tensor", patch_tensor_for_numpy),
            (builder, "options", dataclasses.replace(builder.options, debug=True, sanitize_overflow=False)),
        ):
            undo.enter_context(replaced(owner, name, value))
        undo.callback(interpreter._patch_lang(tl.cdiv.fn).restore)  # for tl.sum and its like, which use tl.core
        _interpreted(kernel.fn)[grid](**args)


BACKEND = Backend("Triton interpreter", SIMT, interpret=run)
