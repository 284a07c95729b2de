"""Planning the row mover, and its torch form."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.launch._plan.fill import fill_pattern, fill_tensor
from tilemove.launch._plan.layout import (
    NARROW_LIMIT,
    PICKED_WORD,
    WIDEST_WORD,
    Axis,
    Layout,
    base_word,
    run_alignment,
    stride_argument,
    widened,
    word_axes,
)
from tilemove.launch._plan.pieces import pieces
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_pick
from tilemove.triton_kernels.common.row_tiles import Row
from tilemove.triton_kernels.common.targets import VECTOR_BYTES

ZERO = b"\0"
# In bytes. Rows up to the first are tuned apart from longer ones, and those up to the second may be picked.
SHORT_ROW, PICKED_ROW = 128, 64


class Pair(NamedTuple):
    """A source and a target as the row mover sees them."""

    word: int
    row: Row | None
    strides: dict[str, int | None]

    def arguments(self, backend: Backend, moved_bytes: int) -> dict[str, Any]:
        """Those of a launch in which this is the first pair."""
        assert self.row
        layout = "short rows" if self.row.nbytes <= SHORT_ROW else "aligned" if self.row.align > 1 else "unaligned"
        return {**self.strides, "ROW": self.row, "LAYOUT": layout, "size_bucket": backend.size_bucket(moved_bytes)}

    def value_arguments(self) -> dict[str, Any]:
        return {f"value_{name}": stride for name, stride in self.strides.items()} | {"VALUE_ROW": self.row}

    def absent(self) -> "Pair":
        """No second pair, for the same kernel."""
        return Pair(self.word, None, dict.fromkeys(self.strides))


def plan_pair(
    backend: Backend, x: Layout, x_names: Sequence[str], y: Layout, y_names: Sequence[str], fill: bytes | None,
    picked: bool = False,
) -> Pair:
    """The names are the kernel's for the strides of each side's leading axes. The last leads from row to row."""
    word = min(base_word(x, y), PICKED_WORD if picked else WIDEST_WORD)
    parts = y.dtype.itemsize // word
    leading = dict(zip(x_names, x.strides, strict=False)) | dict(zip(y_names, y.strides, strict=False))
    leading = {name: stride * parts for name, stride in leading.items()}
    trailing = y.shape[len(y_names):], x.strides[len(x_names):], y.strides[len(y_names):]
    axes = word_axes(map(Axis, *trailing), parts)

    alignment = 1 if x.sign or y.sign else run_alignment(axes, word, leading.values(), (x.phase, y.phase))
    factor = min(alignment, (PICKED_WORD if picked else WIDEST_WORD) // word)
    if not backend.target.vectorises and not picked and axes and factor < axes[0].size:
        factor = 1  # its copies count bytes, so only a row that becomes a single word gains
    vectorised = backend.target.vectorises and alignment * word == VECTOR_BYTES
    axes, word = widened(axes, factor), word * factor
    leading = {name: stride // factor for name, stride in leading.items()}

    row_strides, outer = (leading[x_names[-1]], leading[y_names[-1]]), axes[-1] if axes else Axis(1, 1, 1)
    is_spread = not axes or (row_strides[0] < axes[0].x and row_strides[1] < axes[0].y)
    bits, fill_words = (None, 1) if fill is None else fill_pattern(fill, word)
    row = Row(
        (*(axis[:3] for axis in axes[:-1]), (outer.size, int(outer.x == 1), int(outer.y == 1))), word,
        VECTOR_BYTES // word if vectorised else 1, x.sign, y.sign, bits, fill_words, is_spread,
        is_contiguous=(row_strides if is_spread else axes[0][1:3]) == (1, 1),
    )
    strides = leading | {"x_outer_stride": outer.x, "y_outer_stride": outer.y}
    return Pair(word, row, {name: stride_argument(stride) for name, stride in strides.items()})


def can_pick_rows(backend: Backend, x: Layout, index: Layout, y: Layout, row_bytes: int) -> bool:
    """Whether the form for short rows applies: a target that needs it, and contiguous tensors with int32 offsets."""
    plain = all(
        layout.is_contiguous and not layout.sign and layout.nbytes < NARROW_LIMIT // 2 for layout in (x, index, y)
    )
    suits = backend.target.box_masks_only and plain and row_bytes <= PICKED_ROW and x.numel > 0
    return suits and can_pick(backend, y.device, backend.size_bucket(y.nbytes))


def gather_in_torch(
    x: torch.Tensor, shape: Sequence[int], locate: Callable[..., Sequence[torch.Tensor]], fill: bytes = ZERO,
    leading: int = 1,
) -> torch.Tensor:
    """Rows of `x` laid out in `shape`, and `fill` where there is none.

    `locate` takes a slice of each axis. It gives indices into x's `leading` axes, and then whether they name a row.
    """
    result, filling = x.new_empty(*shape, *x.shape[leading:]), fill_tensor(fill * (x.itemsize // len(fill)), x)
    for piece in pieces(*shape):
        *indices, found = locate(*piece)
        rows, indices = result[piece].flatten(0, len(shape) - 1), [index.where(found, 0).flatten() for index in indices]
        if x.numel() and leading == 1:
            torch.index_select(x, 0, indices[0], out=rows)
        elif x.numel():
            torch.ops.aten.index.Tensor_out(x, indices, out=rows)
        rows[(~found).flatten().nonzero(as_tuple=True)] = filling
    return result
