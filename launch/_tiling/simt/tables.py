"""Planning the kernels that compute positions, and turn them into slots through a block table."""

from typing import Any

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Arguments, Launch
from tilemove.launch._tiling.simt.matrix import index_type
from tilemove.launch._tiling.tables import Slots, Step
from tilemove.triton_kernels.simt.advance_step import advance_step_kernel, advance_step_speculative_kernel
from tilemove.triton_kernels.simt.checks import spare_programs
from tilemove.triton_kernels.simt.ragged import ragged_range_kernel, slot_mapping_kernel
from tilemove.triton_kernels.sizes import cdiv


def _vectors(**layouts: Layout | None) -> dict[str, Any]:
    """Return each tensor's pointer, and the stride of its last axis."""
    strides = {f"{name}_stride": layout.strides[-1] for name, layout in layouts.items() if layout}
    return {f"{name}_ptr": layout for name, layout in layouts.items()} | strides


def _row_tiles(tile: Arguments) -> int:
    return cdiv(tile["rows"], tile["ROWS"]) + spare_programs(tile["segments"] + 1)


def advance_step(backend: Backend, step: Step) -> Launch:
    args = _vectors(**step.tensors) | {
        "requests": step.requests, "width": step.table.shape[1], "PAGE_SIZE": step.page_size,
        "INDEX": index_type([*step.tensors.values()], step.reach, step.page_size), "size_class": step.size_class,
    }
    if step.entries:
        kernel, args = advance_step_speculative_kernel, args | step.row_strides() | {"entries": step.entries}
    else:
        kernel = advance_step_kernel
        args |= {f"{name}_stride": layout.strides[0] for name, layout in step.tensors.items() if name != "table"}
        args |= {"table_row_stride": step.table.strides[0], "queries": step.queries, "cann_cores": step.cann_cores}
    return Launch(kernel, lambda tile: cdiv(step.requests, tile["ROWS"]), **args)


def ragged_range(backend: Backend, out: Layout, offsets: Layout, starts: Layout | None) -> Launch:
    return Launch(
        ragged_range_kernel, _row_tiles, **_vectors(out=out, offsets=offsets, starts=starts),
        segments=offsets.numel - 1, rows=out.numel, INDEX=index_type([out, offsets, starts or offsets]),
        size_class=backend.size_class(out.nbytes),
    )


def slot_mapping(backend: Backend, call: Slots) -> Launch:
    vectors = _vectors(out=call.out, positions=call.positions, offsets=call.offsets, table=call.table, index=call.index)
    return Launch(
        slot_mapping_kernel, _row_tiles, **vectors | call.arguments(), INDEX=index_type(call.layouts, call.reach),
        size_class=backend.size_class(call.out.nbytes),
    )
