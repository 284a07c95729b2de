"""What the kernels share: their configs, cutting axes into tiles, and copying a box."""

import inspect
from collections.abc import Iterable

import triton
import triton.language as tl

from tilemove.triton_kernels.sizes import power_of_four, power_of_two, word_bytes
from tilemove.triton_kernels.tuning import Arguments

# Only Triton-Ascend 3.2 has this keyword.
CAN_SKIP_FILL = tl.constexpr("care_padding" in inspect.signature(tl.load).parameters)
# The unified buffer pads each row of a tile, and each strided word, to this many bytes.
BLOCK = tl.constexpr(32)


class Config(triton.Config):
    """Passes only its constants: Triton-Ascend prints a warning for each GPU option that it is given."""

    def all_kwargs(self) -> dict[str, int]:
        return self.kwargs


def tiles_of(nbytes: int, row_bytes: Iterable[int]) -> list[triton.Config]:
    """Return a config of `nbytes` for each length of row. COLUMNS counts bytes, so that it suits words of any width."""
    return [Config({"ROWS": nbytes // columns, "COLUMNS": columns}) for columns in row_bytes]


# The buffer holds two tiles of up to 96 KiB, so that one is loaded while the other is stored.
BOX_CONFIGS = [
    *tiles_of(65536, [32 << n for n in range(12)]), *tiles_of(32768, [32 << n for n in range(11)]),
    *tiles_of(8192, [64]), *tiles_of(4096, [32]),
]


def suited_row(nbytes: int, size_class: int, longest: int) -> int:
    """Return the bytes of a tile's row that holds `nbytes`, or as many as it may."""
    return min(max((power_of_two if size_class else power_of_four)(nbytes, longest), 32), longest)


def suited_box(args: Arguments) -> dict[str, int]:
    row_bytes = args["width"] * word_bytes(args["y_ptr"])
    columns = 65536 if args["height"] == 1 else suited_row(row_bytes, args["size_class"], 65536)
    # Each row is a burst of its own, so a small call spreads short ones over the cores.
    return {"COLUMNS": columns, "ROWS": min(65536 // columns, 2048 if args["size_class"] else 128)}


@triton.jit
def own_share(count: tl.tensor) -> tuple:
    """Return this core's range of `count` things. Dealing them in turn would give one core all the ragged ones."""
    core = tl.program_id(0).to(tl.int64)
    return core * count // tl.num_programs(0), (core + 1) * count // tl.num_programs(0)


@triton.jit
def div_mod(number: tl.tensor, radix: tl.tensor) -> tuple:
    rest = number // radix
    return rest, number - rest * radix  # Ascend documents int64 `%` only up to 2**24


@triton.jit
def offset(index: tl.tensor, stride: tl.tensor) -> tl.tensor:
    if stride is not None:
        index = index * stride
    return index


@triton.jit
def count_tiles(size: tl.tensor, shift: tl.tensor, block: tl.tensor) -> tl.tensor:
    """No tile crosses the wrap at `shift`."""
    return (tl.cast(shift, tl.int64) + block - 1) // block + (tl.cast(size, tl.int64) - shift + block - 1) // block


@triton.jit
def take_tile(number: tl.tensor, size: tl.tensor, shift: tl.tensor, block: tl.tensor) -> tuple:
    """Take an axis off a tile's `number`. Return what is left, the tile's start in x and in y, and its length."""
    before = count_tiles(shift, 0, block)
    rest, digit = div_mod(number, count_tiles(size, shift, block))
    wrapped = digit < before
    y = tl.where(wrapped, digit * block, shift + (digit - before) * block)
    x = tl.where(wrapped, y - shift + size, y - shift)
    return rest, x, y, tl.minimum(tl.where(wrapped, shift, size) - y, block).to(tl.int32)


@triton.jit
def take_index(
    number: tl.tensor, x: tl.tensor, y: tl.tensor, size: tl.tensor, shift: tl.tensor, x_stride: tl.tensor,
    y_stride: tl.tensor,
) -> tuple:
    """Take an axis that lies outside the tile off `number`, and move the offsets x and y along it."""
    if size is not None:
        number, index = div_mod(number, size)
        x, y = x + tl.where(index < shift, index - shift + size, index - shift) * x_stride, y + index * y_stride
    return number, x, y


@triton.jit
def take_more(number: tl.tensor, x: tl.tensor, y: tl.tensor, MORE: tl.constexpr) -> tuple:
    """Take off each axis of MORE, which is `(size, shift, x stride, y stride)`."""
    for k in tl.static_range(len(MORE.value)):
        number, x, y = take_index(number, x, y, MORE.value[k][0], MORE.value[k][1], MORE.value[k][2], MORE.value[k][3])
    return number, x, y


@triton.jit
def count_outer(size: tl.tensor, MORE: tl.constexpr) -> tl.tensor:
    """Return how many indices MORE has, with one more axis of `size` unless that is None."""
    count = tl.cast(1 if size is None else size, tl.int64)
    for k in tl.static_range(len(MORE.value)):
        count *= MORE.value[k][0]
    return count


@triton.jit
def count_parts(size: tl.tensor, start: tl.tensor, kept: tl.tensor, block: tl.tensor) -> tl.tensor:
    """Return the tiles of a padded axis, where the `kept` indices from `start` and the two margins share no tile."""
    return count_tiles(start + kept, start, block) + count_tiles(size - start - kept, 0, block)


@triton.jit
def take_part(number: tl.tensor, size: tl.tensor, start: tl.tensor, kept: tl.tensor, block: tl.tensor) -> tuple:
    """As `take_tile` for a padded axis. The last result says whether the tile lies in the kept part."""
    before, through = count_tiles(start, 0, block), count_tiles(start + kept, start, block)
    rest, digit = div_mod(number, count_parts(size, start, kept, block))
    early, late = digit < before, digit >= through
    y = tl.where(late, start + kept + (digit - through) * block, start + (digit - before) * block)
    y = tl.where(early, digit * block, y)
    length = tl.minimum(tl.where(early, start, tl.where(late, size, start + kept)) - y, block).to(tl.int32)
    return rest, y - start, y, length, (digit >= before) & (digit < through)


@triton.jit
def load(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Load, and leave what is masked undefined. Filling it first would cost CANN 9 its double buffering."""
    return tl.load(pointers, mask, care_padding=False) if CAN_SKIP_FILL else tl.load(pointers, mask)


@triton.jit
def load_if(pointer: tl.tensor, at: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """Return an index tensor's entry in int64, or -1 if it is not `wanted`. Ascend ignores a scalar load's mask."""
    value = tl.full((), -1, tl.int64)
    if wanted:
        value = tl.load(pointer + at).to(tl.int64)
    return value


@triton.jit
def load_run(pointer: tl.tensor, count: tl.tensor, LONGEST: tl.constexpr) -> tl.tensor:
    return load(pointer + tl.arange(0, LONGEST), tl.arange(0, LONGEST) < tl.minimum(count, LONGEST).to(tl.int32))


@triton.jit
def load_box(
    pointer: tl.tensor, stride: tl.tensor, height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Load `height` rows of `width` words, which lie `stride` apart."""
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return load(pointer + row.to(tl.int64) * stride + column, (row < height) & (column < width))


@triton.jit
def store_box(pointer: tl.tensor, stride: tl.tensor, height: tl.tensor, width: tl.tensor, words: tl.tensor) -> None:
    row, column = tl.arange(0, words.shape[0])[:, None], tl.arange(0, words.shape[1])[None, :]
    tl.store(pointer + row.to(tl.int64) * stride + column, words, (row < height) & (column < width))


@triton.jit
def store_zeros(pointers: tl.tensor, mask: tl.tensor) -> None:
    tl.store(pointers, tl.zeros(pointers.shape, pointers.dtype.element_ty), mask)
