"""The row mover's arguments."""

from collections.abc import Sequence
from typing import Any

from tilemove.launch._plan.fill import fill_pattern
from tilemove.launch._plan.layout import (
    GATHERED_WORD,
    NARROW_LIMIT,
    WIDEST_WORD,
    Axis,
    Layout,
    base_word,
    run_alignment,
    stride_argument,
    widened,
    widest_rows,
    word_axes,
)
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.gather_trial import can_gather
from tilemove.triton_kernels.common.row_shape import RowShape

# In bytes. Rows up to the first are tuned apart from longer ones, and those up to the second may be gathered on chip.
SHORT_ROW, GATHERED_ROW = 128, 64


def row_arguments(
    backend: Backend, x: Layout, x_names: Sequence[str], y: Layout, y_names: Sequence[str], fill: bytes | None,
    moved_bytes: int | None = None, gathered: bool = False,
) -> dict[str, Any]:
    """All that describes a source x and a target y. `moved_bytes` are by default y's.

    The names are the kernel's for the strides of each side's leading axes, of which the last leads from row to row.
    A row with no source gets `fill` or, if that is None, is left alone.
    """
    bucket = backend.size_bucket(y.nbytes if moved_bytes is None else moved_bytes)
    word = min(base_word(x, y), GATHERED_WORD if gathered else WIDEST_WORD)
    parts = y.dtype.itemsize // word
    leading = dict(zip(x_names, x.strides, strict=False)) | dict(zip(y_names, y.strides, strict=False))
    leading = {name: stride * parts for name, stride in leading.items()}
    axes = word_axes(map(Axis, y.shape[len(y_names):], x.strides[len(x_names):], y.strides[len(y_names):]), parts)

    if gathered:
        factor, align = min(run_alignment(axes, word, leading.values(), (x, y)), GATHERED_WORD // word), 1
    else:
        factor, align = widest_rows(backend.target, axes, word, leading.values(), (x, y), bucket)
    axes, word = widened(axes, factor), word * factor
    leading = {name: stride // factor for name, stride in leading.items()}

    row_strides = leading[x_names[-1]], leading[y_names[-1]]
    is_spread = not axes or (row_strides[0] < axes[0].x and row_strides[1] < axes[0].y)
    is_contiguous = (row_strides if is_spread else axes[0][1:3]) == (1, 1)
    axes = axes or [Axis(1, 1, 1)]
    bits, fill_words = (None, 1) if fill is None else fill_pattern(fill, word)
    row = RowShape([axis[:3] for axis in axes], word, align, bits, fill_words, is_spread, is_contiguous)
    strides = leading | {"x_outer_stride": axes[-1].x, "y_outer_stride": axes[-1].y}
    return {
        "x_ptr": x.as_words(word), "y_ptr": y.as_words(word), "width": axes[0].size, "row_shape": row,
        **({"outer_size": axes[-1].size} if len(axes) > 1 else {}),
        **{name: stride for name, stride in strides.items() if stride_argument(stride) is not None},
        "layout": "short rows" if row.nbytes <= SHORT_ROW else "aligned" if align > 1 else "unaligned",
        "size_bucket": bucket,
    }


def keys_and_values(keys: dict[str, Any], values: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `row_arguments` of two pairs, for one launch."""
    tuned_by = "layout", "size_bucket"
    return keys | {f"value_{name}": arg for name, arg in (values or {}).items() if name not in tuned_by}


def can_gather_rows(backend: Backend, x: Layout, index: Layout, y: Layout) -> bool:
    """Whether the form for short rows applies: a target that needs it, and contiguous tensors with int32 offsets."""
    if not backend.target.box_masks_only or x.is_empty or x.row_bytes() > GATHERED_ROW:
        return False
    plain = all(layout.is_contiguous and layout.nbytes < NARROW_LIMIT // 2 for layout in (x, index, y))
    return plain and can_gather(backend, y.device, backend.size_bucket(y.nbytes))
