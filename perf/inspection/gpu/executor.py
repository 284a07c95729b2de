"""Run one launch of a kernel's PTX on CPU tensors."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy
import torch
import triton

from tilemove.launch._plan.arguments import leaves
from tilemove.launch._plan.layout import Layout
from tilemove.perf.inspection.gpu.instructions import handler_for
from tilemove.perf.inspection.gpu.machine import Access, Batch, Counts
from tilemove.perf.inspection.gpu.memory import Memory
from tilemove.perf.inspection.gpu.parser import Kernel

BATCH_THREADS = 16384


def span(tensor: torch.Tensor) -> tuple[int, int]:
    """The address of a tensor's first byte, and the one after its last."""
    return tensor.data_ptr(), tensor.data_ptr() + Layout.of(tensor).span


def memory_of(arguments: Iterable[Any]) -> Memory:
    """What a launch with these arguments may touch."""
    values = [value.base if isinstance(value, triton.TensorWrapper) else value for value in leaves([*arguments])]
    tensors = [value for value in values if isinstance(value, torch.Tensor) and value.numel()]
    return Memory(map(span, tensors), [tensor.untyped_storage().data_ptr() for tensor in tensors])


def execute(
    kernel: Kernel, grid: Sequence[int], shared_bytes: int, parameters: Sequence[int], memory: Memory,
    programs: Sequence[int] | None = None, observe: Callable[[Access], None] | None = None,
) -> Counts:
    """Run a `grid` of three axes, or only some of its `programs`, which are numbered along x first."""
    programs = range(math.prod(grid)) if programs is None else programs
    handlers = [handler_for(instruction.opcode) for instruction in kernel.code]  # reached or not
    counts, step = Counts(kernel.name, len(programs)), BATCH_THREADS // kernel.threads
    # The address of a parameter, or of a text, is its number.
    symbols = {name: number for names in (kernel.parameters, kernel.texts) for number, name in enumerate(names)}
    symbols |= {"global_smem": 0, "__local_depot0": 0}
    values = numpy.array([value % (1 << 64) for _, value in zip(kernel.parameters, parameters, strict=True)], "u8")
    symbols |= {f"%nctaid.{axis}": size for axis, size in zip("xyz", grid, strict=True)}
    with numpy.errstate(all="ignore"):
        for first in range(0, len(programs), step):
            ids = numpy.array(programs[first:first + step])
            Batch(kernel, ids, symbols, values, shared_bytes, memory, counts, observe).run(handlers)
    return counts
