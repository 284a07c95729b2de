"""The kinds of device that the kernels are written for, and what each can do."""

from dataclasses import dataclass
from typing import Any

# What a GPU thread moves in one instruction.
VECTOR_BYTES = 16
# What a GPU reads or writes of memory at the least.
SECTOR = 32


@dataclass(frozen=True, repr=False)
class Target(dict[str, Any]):
    """Ask it for a capability; its name is only a label. It is a dict too, since compile hooks get it as JSON."""

    name: str
    largest_grid: int = (1 << 31) - 1
    box_masks_only: bool = False  # a mask protects memory only as `index < count` terms on a strided box
    loops_over_tiles: bool = False  # one program for each core, not for each tile
    vectorises: bool = True  # aligned words move VECTOR_BYTES at a time; otherwise a copy counts only bytes
    pads_buffer: bool = False  # on chip, each row and each strided element takes whole blocks of 32 bytes
    gathers_floats: bool = False  # `tl.gather` takes no wider integers than int8, and nothing of 64 bits
    has_warps: bool = False
    compiles: bool = True  # so each new block shape costs a variant
    has_float64: bool = True
    mixes_strides: bool = True  # one kernel may store both contiguous and strided int64 vectors
    sorts_integers: bool = True  # torch's sort is as quick for them as for floats

    def __post_init__(self) -> None:
        self.update(vars(self))

    def __repr__(self) -> str:
        return self.name


ASCEND = Target(
    "ascend", largest_grid=65535, box_masks_only=True, loops_over_tiles=True, vectorises=False, pads_buffer=True,
    gathers_floats=True, has_float64=False, mixes_strides=False, sorts_integers=False,
)
GPU = Target("gpu", has_warps=True)
INTERPRETER = Target("interpreter", compiles=False)
