"""Watch the memory accesses of kernels in Triton's interpreter."""

import contextlib
import os
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy
import torch
import triton.language as tl
from triton.runtime import interpreter

from tilemove.launch._plan.layout import Layout

Lines = tuple[tuple[str, int], ...]


class Access(NamedTuple):
    kind: str  # "load" or "store"
    addresses: numpy.ndarray
    mask: numpy.ndarray
    word: int
    lines: Lines  # the file name and line of the `tl.load` or `tl.store`, then of its callers

    @property
    def nbytes(self) -> int:
        return int(self.mask.sum()) * self.word

    def inside(self, tensor: torch.Tensor) -> bool:
        """Whether the access lies between the tensor's first and last byte."""
        touched, start = self.addresses[self.mask], tensor.data_ptr()
        span = Layout.of(tensor).span
        return not touched.size or (start <= int(touched.min()) and int(touched.max()) + self.word <= start + span)

    def forms_vectors(self, bits: int) -> bool:
        """Whether the lanes, `bits` at a time along some axis, are aligned runs that are masked as one."""
        words = max(bits // (8 * self.word), 1)
        for axis in (axis for axis, size in enumerate(self.mask.shape) if size % words == 0):
            addresses, mask = (numpy.moveaxis(a, axis, -1).reshape(-1, words) for a in (self.addresses, self.mask))
            runs = addresses[mask[:, 0]].astype(numpy.int64)
            contiguous = (numpy.diff(runs) == self.word).all()
            if (mask == mask[:, :1]).all() and contiguous and not (runs[:, 0] % (words * self.word)).any():
                return True
        return False


def _kernel_lines() -> Lines:
    lines = []
    for frame, line in traceback.walk_stack(None):
        if frame.f_code is interpreter.GridExecutor.__call__.__code__:
            break
        module = frame.f_globals
        if module.get("tl") is tl and not module["__name__"].startswith(("triton.", __package__)):
            lines.append((os.path.basename(frame.f_code.co_filename), line))
    return tuple(lines)


@contextlib.contextmanager
def watching(observe: Callable[[Access], None]) -> Iterator[None]:
    """Call `observe` before each access."""
    builder = interpreter.interpreter_builder

    def watched(kind: str, operation: Any, mask_position: int) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            pointers = args[0]
            mask = numpy.broadcast_to(args[mask_position].data.astype(bool), pointers.data.shape)
            word = pointers.get_element_ty().primitive_bitwidth // 8
            observe(Access(kind, pointers.data, mask, word, _kernel_lines()))
            return operation(*args, **kwargs)

        return call

    before = dict(vars(builder))
    builder.create_masked_load = watched("load", builder.create_masked_load, 1)
    builder.create_masked_store = watched("store", builder.create_masked_store, 2)
    try:
        yield
    finally:
        vars(builder).clear()
        vars(builder).update(before)
