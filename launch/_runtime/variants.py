"""Having Triton compile a kernel for a launch, as one variant that serves as many other launches as it can."""

import functools
import logging
import os
import subprocess
import time
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from tilemove.launch._plan.arguments import leaves
from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.compiled import LOCK, Relaunch, relauncher
from tilemove.launch._runtime.launch import Arguments
from tilemove.launch._runtime.spare_cache import with_usable_cache

LOG = logging.getLogger("tilemove")
WORDS = {1: tl.int8, 2: tl.int16, 4: tl.int32, 8: tl.int64}
# Settings of glibc's heap, under which freed memory stays mapped and is reused in another order.
HEAPS = [f"glibc.malloc.top_pad={256 << 20}:glibc.malloc.tcache_count={count}" for count in (0, 65535)]

_logged: set[str] = set()


class _Pointer:
    """All that Triton asks of a tensor when it compiles."""

    def __init__(self, layout: Layout, is_aligned: bool) -> None:
        self.dtype, self._address = word_type(layout), 0 if is_aligned else 8

    def data_ptr(self) -> int:
        return self._address


def word_type(layout: Layout) -> Any:
    return WORDS[layout.word_bytes]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to an argument, or to all that its nested tuples hold."""
    return tuple(map_leaves(function, item) for item in value) if type(value) is tuple else function(value)


def layouts_in(value: Any) -> list[Layout]:
    if type(value) is tuple:
        return [item for item in value if isinstance(item, Layout)]
    return [value] if isinstance(value, Layout) else []


def with_word_types(layout_or_value: Any, value: Any) -> Any:
    """Return an argument as Triton takes it: a tensor as the words that its layout in the launch names."""
    if isinstance(layout_or_value, Layout):
        return triton.reinterpret(value, word_type(layout_or_value))
    if layouts_in(layout_or_value):
        return tuple(map(with_word_types, layout_or_value, value))
    return value


def _stand_in(name: str, value: Any, is_aligned: bool) -> Any:
    """Return what to compile for, in place of an argument.

    Triton makes a variant for each integer in a tuple that is 1 or a multiple of 16, and for each aligned pointer. Our
    kernels need alignment only if they have WORDS. The comparisons here add their guards to the plan.
    """
    if not name.islower() or value is None:
        return value
    if layouts_in(value):
        return map_leaves(lambda layout: _Pointer(layout, is_aligned), value)
    wide = [not -(1 << 31) <= number < 1 << 31 for number in leaves(value)]
    return map_leaves(lambda _: (1 << 31 if any(wide) else 0) + 3, value)


def build(backend: Backend, function: Any, args: Arguments, options: Arguments, title: str) -> Relaunch:
    """Return a launch of the `triton.jit` function, which takes values for all of `args`, in their order."""
    if backend.interpret:
        return functools.partial(_interpret, backend, function, args)
    stand_ins = {name: _stand_in(name, value, args.get("WORDS", 1) > 1) for name, value in args.items()}

    def compile_and_load() -> Relaunch:
        start = time.perf_counter()
        variant = function.run(grid=(1,), warmup=True, **stand_ins, **options)
        variant = variant.result() if hasattr(variant, "result") else variant  # under `triton.AsyncCompileMode`
        relaunch = relauncher(backend, function, variant)
        if variant.hash not in _logged:
            _logged.add(variant.hash)
            LOG.info("%s: compiled in %.2f s", title, time.perf_counter() - start)
        return relaunch

    return _despite_crashes(lambda: with_usable_cache(compile_and_load))


def _interpret(backend: Any, function: Any, planned: Arguments, programs: int, *values: Any) -> None:
    args = {name: with_word_types(arg, value) for (name, arg), value in zip(planned.items(), values, strict=True)}
    with LOCK, backend.entered():
        backend.interpret(function, (programs,), args)


def _despite_crashes(compile_and_load: Callable[[], Relaunch]) -> Relaunch:
    """A pass of Triton-Ascend 3.2.0 reads freed memory, so its compiler now and then dies on code that it accepts.

    Whether it dies depends on what glibc has done with that memory, so it is run again with other heaps.
    """
    users_own = os.environ.get("GLIBC_TUNABLES")
    try:
        for heap in HEAPS:
            try:
                return compile_and_load()
            except Exception as error:
                cause = error.__context__
                if not isinstance(cause, subprocess.CalledProcessError) or cause.returncode >= 0:
                    raise
            os.environ["GLIBC_TUNABLES"] = heap
        return compile_and_load()
    finally:
        if users_own is None:
            os.environ.pop("GLIBC_TUNABLES", None)
        else:
            os.environ["GLIBC_TUNABLES"] = users_own
