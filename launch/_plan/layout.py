"""How tensors lie in memory, and the merged axes and integer words that the kernels see."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from tilemove.triton_kernels.common.blocks import pack_axes
from tilemove.triton_kernels.common.targets import VECTOR_BYTES, Target

WIDEST_WORD = 8
PICKED_WORD = 4  # Ascend gathers nothing wider
# Lanes past the end of a tile must not overflow int32 either.
NARROW_LIMIT = (1 << 31) - (1 << 20)
# Triton compiles an argument that is None out of a kernel, so these become compile-time facts.
UNIT_STRIDE = NO_SHIFT = None


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    phase: int  # the address modulo VECTOR_BYTES, or -1 for a null pointer
    conjugate: bool
    negative: bool

    @classmethod
    def of(cls, name: str, description: "Description") -> "Layout":
        layout = cls(*description)
        if layout.phase < 0 and layout.numel:
            raise ValueError(f"{name} has shape {tuple(layout.shape)} but no memory: its storage was freed")
        return layout._replace(shape=tuple(layout.shape), phase=max(layout.phase, 0))

    @classmethod
    def fresh(cls, shape: Sequence[int], like: "Layout") -> "Layout":
        """A new contiguous tensor's."""
        strides = tuple(math.prod(max(size, 1) for size in shape[axis + 1:]) for axis in range(len(shape)))
        return cls(tuple(shape), strides, like.dtype, like.device, 0, False, False)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    @property
    def span(self) -> int:
        """Bytes from the start of the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if self.numel else 0

    @property
    def is_contiguous(self) -> bool:
        wanted = Layout.fresh(self.shape, self).strides
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, wanted, strict=True))

    @property
    def sign(self) -> str:
        """Which parts of an element the view negates."""
        if self.conjugate:
            return "real" if self.negative else "imaginary"
        if self.negative:
            return "both" if self.dtype.is_floating_point or self.dtype.is_complex else "integer"
        return ""


Description = tuple[Any, ...]


def describe(tensor: torch.Tensor) -> Description:
    """A `Layout`'s fields as a plain tuple, which is quicker to make: the key of a cached plan."""
    address = tensor.data_ptr()
    phase = address % VECTOR_BYTES if address else -1
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, phase, tensor.is_conj(), tensor.is_neg()


def describe_each(tensors: Sequence[torch.Tensor | None]) -> tuple[Any, ...]:
    """What `describe` gives for each tensor, in less time, and None for None."""
    return tuple([
        None if t is None else (
            t.shape, t.stride(), t.dtype, t.device, address % VECTOR_BYTES if (address := t.data_ptr()) else -1,
            t.is_conj(), t.is_neg(),
        )
        for t in tensors
    ])


def describe_all(tensors: Sequence[torch.Tensor], real: bool = False) -> tuple[list[int], tuple[Description, ...]]:
    """The same with their addresses. Tensors that must be `real` are not asked whether they are conjugate."""
    addresses = list(map(torch.Tensor.data_ptr, tensors))
    return addresses, tuple([
        (t.shape, t.stride(), t.dtype, t.device, at % VECTOR_BYTES if at else -1, not real and t.is_conj(), t.is_neg())
        for t, at in zip(tensors, addresses)  # noqa: B905
    ])


def index_layout(name: str, description: Description) -> Layout:
    layout = Layout.of(name, description)
    if layout.negative:
        raise ValueError(f"{name} is a negative view; indices must be stored as they read, so call resolve_neg()")
    return layout


def index_layouts(names: Sequence[str], descriptions: Sequence[Any]) -> list[Any]:
    """Of the first descriptions, and None for None."""
    return [entry and index_layout(name, entry) for name, entry in zip(names, descriptions, strict=False)]


class Axis(NamedTuple):
    """One axis of a move from x to y: its length, its stride on each side, and how far it is rotated."""

    size: int
    x: int
    y: int
    shift: int = 0


def base_word(*layouts: Layout, numeric: bool = False) -> int:
    """Bytes in the integer that carries an element, or a part of it."""
    dtype = layouts[0].dtype
    if numeric or any(layout.sign for layout in layouts):
        return dtype.itemsize // (2 if dtype.is_complex else 1)
    return math.gcd(dtype.itemsize, WIDEST_WORD, *(layout.phase for layout in layouts))


def float_name(dtype: torch.dtype, target: Target) -> str:
    """The float type in which gradients of `dtype` are stored, for a kernel that adds them."""
    name = str(dtype.to_real()).removeprefix("torch.")
    if name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"this gradient is a sum, which needs a float or complex dtype of 16 bits or more, got {dtype}")
    if name == "float64" and not target.has_float64:
        raise TypeError(f"this gradient is a sum, and Ascend has no float64 arithmetic for {dtype}; use float32")
    return name


def word_axes(axes: Iterable[Axis], parts: int, keep_order: bool = False) -> list[Axis]:
    """Axes counted in words, `parts` to an element: merged where both sides allow, and innermost first.

    `axes` come outermost first. Unless `keep_order`, they are sorted so that y is written in memory order.
    """
    inner_first = [axis._replace(x=axis.x * parts, y=axis.y * parts) for axis in axes][::-1]
    if not keep_order:
        inner_first.sort(key=lambda axis: abs(axis.y))
    merged: list[Axis] = []
    for axis in (Axis(parts, 1, 1), *inner_first):
        if axis.size == 1:
            continue
        inner = merged[-1] if merged else None
        if inner and not inner.shift and (axis.x, axis.y) == (inner.size * inner.x, inner.size * inner.y):
            merged[-1] = Axis(inner.size * axis.size, inner.x, inner.y, inner.size * axis.shift)
        else:
            merged.append(axis)
    return merged


def run_alignment(axes: Sequence[Axis], word: int, offsets: Iterable[int], phases: Iterable[int]) -> int:
    """The largest power of two of words, up to a vector, that divides the start and length of every run."""
    if not axes or (axes[0].x, axes[0].y) != (1, 1):
        return 1
    strides = (stride for axis in axes[1:] for stride in (axis.x, axis.y))
    in_words = math.gcd(axes[0].size, axes[0].shift, *strides, *offsets)
    return max(math.gcd(VECTOR_BYTES, in_words * word, *phases) // word, 1)


def widened(axes: Sequence[Axis], factor: int) -> list[Axis]:
    """The axes in words `factor` times as wide, where `factor` divides their `run_alignment`."""
    if factor == 1:
        return list(axes)
    run = Axis(axes[0].size // factor, 1, 1, axes[0].shift // factor)
    outer = [axis._replace(x=axis.x // factor, y=axis.y // factor) for axis in axes[1:]]
    return [run, *outer] if run.size > 1 else outer


def vector_words(word: int, phase: int, *multiples: int) -> int:
    """Words in a vector, if the address and all of `multiples` keep to vector bounds, and otherwise 1."""
    vector = VECTOR_BYTES // word
    return vector if phase == 0 and math.gcd(vector, *multiples) == vector else 1


def stride_argument(stride: int) -> int | None:
    return UNIT_STRIDE if stride == 1 else stride


def axis_arguments(axis: Axis | None, size: str, x_stride: str, y_stride: str) -> dict[str, int | None]:
    """An axis under the names that a kernel gives its fields; all are None if there is no such axis."""
    if axis is None:
        return dict.fromkeys((size, x_stride, y_stride))
    return {size: axis.size, x_stride: stride_argument(axis.x), y_stride: stride_argument(axis.y)}


def inner_arguments(axes: Sequence[Axis], count: int, x: str, y: str) -> dict[str, Any]:
    """The first `count` axes as `size0`, `{x}_stride0` and so on."""
    args: dict[str, Any] = {}
    for k in range(count):
        args |= axis_arguments(axes[k] if k < len(axes) else None, f"size{k}", f"{x}_stride{k}", f"{y}_stride{k}")
    return args


def outer_arguments(axes: Sequence[Axis], x: str, y: str) -> dict[str, Any]:
    """The remaining axes. A kernel has arguments for the outermost, usually the batch; the others are compiled in."""
    outermost = axis_arguments(axes[-1] if axes else None, "outer_size", f"{x}_outer_stride", f"{y}_outer_stride")
    return {**outermost, "MORE_AXES": pack_axes(axes[:-1])}


def needs_wide_offsets(word: int, *layouts: Layout) -> bool:
    return any(max(layout.span, layout.nbytes) // word >= NARROW_LIMIT for layout in layouts)
