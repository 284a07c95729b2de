"""The arguments of the kernels that compute positions, and turn them into slots through a block table."""

from typing import Any

from tilemove.launch._plan.layout import NARROW_LIMIT, Layout, fits_int32
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK
from tilemove.triton_kernels.common.targets import Target

# A page size under this multiplies 16 bits within int32.
NARROW_PAGE = 1 << 15


def table_arguments(target: Target, table: Layout, page_size: int, *reaches: int) -> dict[str, Any]:
    """`reaches` are the greatest positions, and other numbers, that the kernel computes with."""
    narrow = page_size < NARROW_PAGE and fits_int32(4, table) and all(2 * reach < NARROW_LIMIT for reach in reaches)
    by_rows = narrow and target.box_masks_only and table.span >= BUFFER_BLOCK
    return {
        "table_ptr": None if table.is_empty else table.as_words(4),  # it has no first entry to read
        "extent": table.span // 4 if by_rows else None, "width": table.shape[1],
        "TABLE_HALVES": table.halves, "PAGE_SIZE": page_size, "WIDE": not narrow, "ON_CHIP": False,
    }


def searches_on_chip(backend: Backend, *vectors: Layout) -> bool:
    """A strided vector would take too much of the buffer. These calls are all small, so any may try the gather."""
    suits = backend.target.box_masks_only and all(vector.is_unit_stepped for vector in vectors)
    return suits and can_gather(backend, vectors[0].device, size_bucket=1)
