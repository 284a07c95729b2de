"""Triton cannot compile at all with a read-only or damaged cache, so our kernels then use a temporary one."""

import functools
import json
import os
import tempfile
import traceback
import warnings
from collections.abc import Callable
from typing import Any

# The modules that read and write the cache's files.
CACHE_USERS = ("triton.runtime.cache", "triton.compiler.compiler")


def with_usable_cache(compile_and_load: Callable[[], Any]) -> Any:
    try:
        return compile_and_load()
    except (OSError, KeyError, json.JSONDecodeError, UnicodeDecodeError) as error:  # KeyError: a file is missing
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        if next((name for name in reversed(modules) if name.startswith("triton.")), None) not in CACHE_USERS:
            raise
        cause = type(error).__name__
    users, os.environ["TRITON_CACHE_DIR"] = os.environ.get("TRITON_CACHE_DIR"), _spare_folder(cause).name
    try:
        return compile_and_load()
    finally:
        del os.environ["TRITON_CACHE_DIR"]
        if users is not None:
            os.environ["TRITON_CACHE_DIR"] = users


@functools.cache
def _spare_folder(cause: str) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="triton-cache-")
    warnings.warn(f"Triton's cache is unusable ({cause}); tilemove compiles into {folder.name}", stacklevel=3)
    return folder
