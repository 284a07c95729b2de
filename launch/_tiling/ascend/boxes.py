"""What Ascend's planners share: the limits within which a box is quick, and a kernel's arguments for its axes."""

import math
from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.layout import Axis
from tilemove.triton_kernels.sizes import cdiv

# The unified buffer pads each row of a tile, and each strided word, to this many bytes.
BUFFER_BLOCK = 32
# In bytes: Ascend is slow to store shorter runs apart, and to move a box that holds less than the second.
SHORT_STORE, SMALL_BOX = 128, 4096
# The words that it gathers in the time of one such store.
GATHERED_FOR_A_STORE = 160
# From this size on, a source that no quick kernel can read is first copied.
STAGED_BYTES = 1 << 16


def more_axes(axes: Sequence[Axis]) -> tuple[tuple[int, ...], ...]:
    """Return the constant MORE, for the axes that a kernel has no arguments for."""
    return tuple((axis.size, axis.shift, axis.x, axis.y) for axis in axes)


def outer_arguments(axes: Sequence[Axis]) -> dict[str, Any]:
    """A kernel has arguments for the outermost axis, usually the batch. The others are compiled in."""
    if not axes:
        return {"MORE": ()}
    size, x, y, *_ = axes[-1]
    return {"outer_size": size, "x_outer_stride": x, "y_outer_stride": y, "MORE": more_axes(axes[:-1])}


def blocks_along(axis: Axis, block: int) -> int:
    """Return about how many tiles an axis takes. None of them crosses a wrap, or the edge of a margin."""
    margins = (axis.shift > 0) + (axis.kept is not None and axis.shift + axis.kept < axis.size)
    return cdiv(axis.size, block) + margins


def count_boxes(axes: Sequence[Axis], width: int, height: int) -> int:
    return blocks_along(axes[0], width) * blocks_along(axes[1], height) * math.prod(axis.size for axis in axes[2:])


def chunks_per_sample(cores: int, batch: int) -> int:
    """Return the fewest that leave the cores under a tenth idle. Each chunk reads its sample's counts again."""
    return cores if batch == 1 else next(k for k in range(1, cores + 1) if 10 * (-batch * k % cores) <= batch * k)


def box_rows(run: Axis, outer: Sequence[Axis], word: int) -> int:
    """Return the axis of a box's rows: the longest that ascends, unless short runs must stay side by side."""
    ascending = [k for k, axis in enumerate(outer) if axis.x >= run.size]
    if run.size * word < SHORT_STORE or not ascending or len(outer) == 1:
        return 0
    return max(ascending, key=lambda k: outer[k].size)
