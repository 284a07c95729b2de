"""The planners of `triton_kernels/ascend`."""

from tilemove.launch._tiling.ascend.copies import is_slow_to_wrap, strided_move
from tilemove.launch._tiling.ascend.join import join
from tilemove.launch._tiling.ascend.repeats import block_sums, feeds_repeat, segment_sum
from tilemove.launch._tiling.ascend.rows import gains_by_staging, move_rows, window_arguments
from tilemove.launch._tiling.ascend.tables import advance_step, ragged_range, slot_mapping
from tilemove.launch._tiling.ascend.triangles import triangles

__all__ = [
    "advance_step", "block_sums", "feeds_repeat", "gains_by_staging", "is_slow_to_wrap", "join", "move_rows",
    "ragged_range", "segment_sum", "slot_mapping", "strided_move", "triangles", "window_arguments",
]
