"""How tensors lie in memory, and the merged axes and integer words that the kernels see."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from tilemove.launch._plan.trace import Local, Trace

VECTOR_BYTES = 16  # the most that a GPU's thread moves at once
WIDEST_WORD = 8
GATHERED_WORD = 4  # Ascend gathers nothing wider
# Elements past the end of a tile must not overflow int32 either.
NARROW_LIMIT = (1 << 31) - (1 << 20)
# Triton compiles an argument that is None out of a kernel, so this becomes a compile-time fact.
UNIT_STRIDE = None


class Layout(NamedTuple):
    """What a launcher knows of a tensor. Its integers may be the `Variable`s of a plan."""

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    misalignment: int = 0  # the address modulo VECTOR_BYTES
    word: int | None = None  # the bytes of the integers that a kernel takes it as, unless they are its elements

    @classmethod
    def of(cls, tensor: torch.Tensor, name: str = "") -> "Layout":
        misalignment = tensor.data_ptr() % VECTOR_BYTES
        return cls(name, tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device, misalignment)

    @classmethod
    def read(cls, trace: Trace, name: str, local: Local, is_index: bool = False) -> "Layout":
        """The same for an argument of a plan, which keeps its address as `<argument>_at`.

        No kernel needs an index to be aligned, so one plan serves it at any address.
        """
        tensor, there, address = local.value, local.name, local.value.data_ptr()
        dtype = trace.read(f"{there}.dtype", tensor.dtype, of_layout=True)
        device = trace.read(f"{there}.device", tensor.device, of_layout=True)
        # `numel` takes half as long as `shape`, and the strides fix the rank.
        shape = trace.read(f"{there}.shape", (*tensor.shape,), of_layout=True, only_item=f"{there}.numel()")
        strides = trace.read(f"{there}.stride()", tensor.stride(), of_layout=True)
        # Dynamo's guard would miss these two under a dispatch mode.
        trace.read(f"{there}.is_neg()", tensor.is_neg())
        if dtype.is_complex:
            trace.read(f"{there}.is_conj()", tensor.is_conj())
        trace.steps.append(f"{there}_at = {there}.data_ptr()")
        if is_index and address:
            trace.guard(f"not {there}_at")
            return cls(name, shape, strides, dtype, device, dtype.itemsize % VECTOR_BYTES)
        # A null pointer gives -1, so that it fits no plan for a tensor with elements.
        expression = f"({there}_at % {VECTOR_BYTES} if {there}_at else -1)"
        misalignment = trace.read(expression, address % VECTOR_BYTES if address else -1)
        return cls(name, shape, strides, dtype, device, max(misalignment, 0))

    @classmethod
    def fresh(cls, name: str, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> "Layout":
        """A new contiguous tensor's."""
        strides = [1] * len(shape)
        for axis in reversed(range(len(shape) - 1)):
            strides[axis] = strides[axis + 1] * max(shape[axis + 1], 1)
        return cls(name, tuple(shape), tuple(strides), dtype, device)

    def as_words(self, word: int) -> "Layout":
        return self._replace(word=word)

    @property
    def word_bytes(self) -> int:
        return self.word or self.dtype.itemsize

    @property
    def is_empty(self) -> bool:
        return not all(self.shape)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    def row_bytes(self, leading: int = 1) -> int:
        return math.prod(self.shape[leading:]) * self.dtype.itemsize

    @property
    def span(self) -> int:
        """Bytes from the start of the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return 0 if self.is_empty else (last + 1) * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        wanted = Layout.fresh("", self.shape, self.dtype, self.device).strides
        return all(a == b or size == 1 for size, a, b in zip(self.shape, self.strides, wanted, strict=True))

    @property
    def step(self) -> int | None:
        """The stride of the last axis, as a kernel's argument."""
        return stride_argument(self.strides[-1])

    @property
    def is_unit_stepped(self) -> bool:
        return not self.strides or self.strides[-1] == 1

    @property
    def halves(self) -> int:
        """The int32 words in an element of an index tensor."""
        return self.dtype.itemsize // 4


class Axis(NamedTuple):
    """One axis of a move from x to y: its length, its stride on each side, and how far it is rotated.

    On a padded axis x is only `kept` long, and lies at `shift` in y.
    """

    size: int
    x: int
    y: int
    shift: int = 0
    kept: int | None = None

    @property
    def x_size(self) -> int:
        return self.size if self.kept is None else self.kept


def _remainders(power_of_two: int, values: Iterable[int]) -> int:
    """All in one number, so that a plan does not depend on which of the values leaves one."""
    return functools.reduce(operator.or_, (value % power_of_two for value in values), 0)


def alignment(most: int, *values: int) -> int:
    """The largest power of two, up to the power of two `most`, that divides all of `values`."""
    remainders = _remainders(most, values)
    while remainders % most:
        most //= 2
    return most


def base_word(*layouts: Layout, numeric: bool = False) -> int:
    """Bytes in the integer that carries an element, or a part of it."""
    dtype = layouts[0].dtype
    if numeric:
        return dtype.itemsize // (2 if dtype.is_complex else 1)
    return alignment(min(dtype.itemsize, WIDEST_WORD), *(layout.misalignment for layout in layouts))


def float_name(dtype: torch.dtype, has_float64: bool = True) -> str:
    """The float type in which gradients of `dtype` are stored, for a kernel that adds them."""
    name = str(dtype.to_real()).removeprefix("torch.")
    if name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"this gradient is a sum, which needs a float or complex dtype of 16 bits or more, got {dtype}")
    if name == "float64" and not has_float64:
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
        is_whole = inner and not inner.shift and inner.kept is None
        if inner and is_whole and (axis.x, axis.y) == (inner.size * inner.x, inner.size * inner.y):
            kept = axis.kept and inner.size * axis.kept
            merged[-1] = Axis(inner.size * axis.size, inner.x, inner.y, inner.size * axis.shift, kept)
        else:
            merged.append(axis)
    return merged


def run_alignment(
    axes: Sequence[Axis], word: int, offsets: Iterable[int], layouts: Iterable[Layout], half_way: bool = True
) -> int:
    """The largest power of two of words, up to a vector, that divides the start and length of every run.

    Unless `half_way`, it is a whole vector or 1.
    """
    if not axes or (axes[0].x, axes[0].y) != (1, 1):
        return 1
    run, *outer = axes
    in_words = run.size, run.shift, run.kept or 0, *(stride for axis in outer for stride in (axis.x, axis.y)), *offsets
    in_bytes = *(value * word for value in in_words), *(layout.misalignment for layout in layouts)
    if half_way:
        return max(alignment(VECTOR_BYTES, *in_bytes) // word, 1)
    return 1 if _remainders(VECTOR_BYTES, in_bytes) else VECTOR_BYTES // word


def widened(axes: Sequence[Axis], factor: int) -> list[Axis]:
    """The axes in words `factor` times as wide, where `factor` divides their `run_alignment`."""
    if factor == 1:
        return list(axes)
    run = Axis(axes[0].size // factor, 1, 1, axes[0].shift // factor, axes[0].kept and axes[0].kept // factor)
    outer = [axis._replace(x=axis.x // factor, y=axis.y // factor) for axis in axes[1:]]
    return [run, *outer] if run.size > 1 else outer


def stride_argument(stride: int) -> int | None:
    return UNIT_STRIDE if stride == 1 else stride


def volume(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def fits_int32(word: int, *layouts: Layout) -> bool:
    """Whether int32 holds the sum of any two offsets, in words of so many bytes, into any of `layouts`."""
    reaches = [(t.span, t.nbytes, *(stride * t.dtype.itemsize for stride in t.strides)) for t in layouts]
    return not any(2 * nbytes >= NARROW_LIMIT * word for reach in reaches for nbytes in reach)
