"""The planners of `triton_kernels/simt`."""

from tilemove.launch._tiling.simt.copies import is_slow_to_wrap, strided_move
from tilemove.launch._tiling.simt.join import join
from tilemove.launch._tiling.simt.repeats import block_sums, feeds_repeat, segment_sum, sum_by_index
from tilemove.launch._tiling.simt.rows import gains_by_staging, move_rows, window_arguments
from tilemove.launch._tiling.simt.tables import advance_step, ragged_range, slot_mapping
from tilemove.launch._tiling.simt.triangles import triangles

__all__ = [
    "advance_step", "block_sums", "feeds_repeat", "gains_by_staging", "is_slow_to_wrap", "join", "move_rows",
    "ragged_range", "segment_sum", "slot_mapping", "strided_move", "sum_by_index", "triangles", "window_arguments",
]
