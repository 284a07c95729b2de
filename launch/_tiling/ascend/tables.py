"""Planning the kernels that compute positions, and turn them into slots through a block table."""

from typing import Any

from tilemove.launch._plan.layout import NARROW_LIMIT, UNIT_STRIDE, Layout, fits_int32, stride_argument
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling.ascend.boxes import BUFFER_BLOCK
from tilemove.launch._tiling.tables import Slots, Step
from tilemove.triton_kernels.ascend import ragged
from tilemove.triton_kernels.ascend.advance_step import advance_step_kernel, advance_step_speculative_kernel
from tilemove.triton_kernels.ascend.look_up import INDEX_SPAN
from tilemove.triton_kernels.ascend.short_rows import ROWS_FOR_A_SPAN
from tilemove.triton_kernels.ascend.slots import SHORT_ROW
from tilemove.triton_kernels.sizes import cdiv

# A page size under this multiplies 16 bits within int32.
NARROW_PAGE = 1 << 15
# Fewer tokens than this do not repay starting a core.
TOKENS_FOR_A_CORE = 32


def _table_arguments(table: Layout, page_size: int, is_narrow: bool) -> dict[str, Any]:
    is_narrow = is_narrow and page_size < NARROW_PAGE and fits_int32(4, table)
    return {
        "table_ptr": None if table.is_empty else table.as_words(4),  # it has no first entry to read
        "extent": table.span // 4 if is_narrow and table.span >= BUFFER_BLOCK else None, "table_stride": table.step,
        "WIDE": not is_narrow,
    }


def _all_or_none(strides: dict[str, int]) -> dict[str, int | None]:
    """CANN 8.5's compiler rejects a kernel that mixes contiguous and strided vectors, so one stride makes all so."""
    return dict.fromkeys(strides, UNIT_STRIDE) if all(stride == 1 for stride in strides.values()) else {**strides}


def _has_short_rows(table: Layout) -> bool:
    (row_stride, stride), width = table.strides, table.shape[1]
    return max(row_stride, width * stride) * table.halves <= SHORT_ROW.value


def advance_step(backend: Backend, step: Step) -> Launch:
    vectors = {name: layout for name, layout in step.tensors.items() if name != "table"}
    args: dict[str, Any] = {f"{name}_ptr": layout.as_words(4) for name, layout in vectors.items()}
    args |= _table_arguments(step.table, step.page_size, 2 * step.reach < NARROW_LIMIT) | {
        "requests": step.requests, "width": step.table.shape[1], "PAGE_SIZE": step.page_size,
        "HALVES": tuple(layout.halves for layout in step.tensors.values()), "size_class": step.size_class,
    }
    if step.entries:
        args["extent"] = args["extent"] if can_gather(backend, step.table.device) else None
        strides = _all_or_none({f"{name}_stride": layout.strides[-1] for name, layout in vectors.items()})
        return Launch(
            advance_step_speculative_kernel, lambda tile: cdiv(step.requests, tile["ROWS"]), **args, **strides,
            **step.row_strides(), entries=step.entries,
            SHORT_ROWS=args["extent"] is not None and _has_short_rows(step.table),
        )
    apart, (row_stride, stride) = step.cann_cores or 1, step.table.strides  # the padding rows that CANN's kernel resets
    strides = _all_or_none(
        {f"{name}_stride": layout.strides[0] for name, layout in vectors.items()}
        | {f"{name}_padding_stride": vectors[name].strides[0] * apart for name in ("tokens", "positions", "slots")}
    )
    is_one_row = step.cann_cores and row_stride == step.table.shape[1] * stride
    return Launch(
        advance_step_kernel, lambda tile: cdiv(step.requests, tile["ROWS"]), **args, **strides,
        table_row_stride=None if is_one_row else row_stride, queries=step.queries,
        advancing=min(step.queries, step.cann_cores) if step.cann_cores else step.queries,
        padding=cdiv(step.requests - step.queries, apart), CANN=step.cann_cores is not None,
    )


def _searches_on_chip(backend: Backend, *vectors: Layout) -> bool:
    """A strided vector would take too much of the buffer."""
    return all(vector.is_unit_stepped for vector in vectors) and can_gather(backend, vectors[0].device)


def ragged_range(backend: Backend, out: Layout, offsets: Layout, starts: Layout | None) -> Launch:
    starts = None if starts and starts.is_empty else starts  # it has no first entry to read
    vectors, tiles = [out, offsets, starts or offsets], cdiv(out.numel, TOKENS_FOR_A_CORE)
    args = {
        "out_ptr": out.as_words(4), "offsets_ptr": offsets, "starts_ptr": starts and starts.as_words(4),
        "segments": offsets.numel - 1, "rows": out.numel, "STARTS_HALVES": starts and starts.halves,
        "OUT_HALVES": out.halves, "size_class": backend.size_class(out.nbytes),
    }
    if fits_int32(4, *vectors) and _searches_on_chip(backend, *vectors):
        return Launch(ragged.ragged_range_kernel, tiles, **args)
    return Launch(
        ragged.walking_ragged_range_kernel, tiles, **args, out_stride=out.step, offsets_stride=offsets.step,
        starts_stride=starts and starts.step, WIDE=not fits_int32(4, *vectors),
    )


def slot_mapping(backend: Backend, call: Slots) -> Launch:
    out, table, positions, offsets, index = call[:5]
    is_narrow = 2 * call.reach < NARROW_LIMIT and fits_int32(4, *call.layouts)
    args = call.arguments() | _table_arguments(table, call.page_size, is_narrow) | {
        "out_ptr": out.as_words(4), "positions_ptr": positions.as_words(4), "index_stride": index and index.step,
        "HALVES": (out.halves, positions.halves, table.halves), "size_class": backend.size_class(out.nbytes),
    }
    tiles = cdiv(out.numel, TOKENS_FOR_A_CORE)
    if args["WIDE"] or not _searches_on_chip(backend, offsets, positions, out):
        strides = _all_or_none({"out_stride": out.strides[0], "positions_stride": positions.strides[0]})
        offsets_stride = stride_argument(offsets.strides[0])
        return Launch(ragged.walking_slot_mapping_kernel, tiles, **args, **strides, offsets_stride=offsets_stride)
    del args["WIDE"]
    apart = INDEX_SPAN.value if index else min(table.strides[0] * table.halves, INDEX_SPAN.value)
    if (offsets.numel - 1) * apart * ROWS_FOR_A_SPAN.value < out.numel * INDEX_SPAN.value:
        args["extent"] = None  # spans of the table serve many tokens each
    return Launch(ragged.slot_mapping_kernel, tiles, **args)
