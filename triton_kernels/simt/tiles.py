"""What the kernels share: their configs, and the way from a program id to offsets."""

import triton
import triton.language as tl

from tilemove.triton_kernels.sizes import power_of_four, power_of_two, snug_block
from tilemove.triton_kernels.tuning import Arguments

CONFIGS = [
    *(triton.Config({"ROWS": 2048 // n, "COLUMNS": n}) for n in (2048, 1024, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1)),
    *(triton.Config({"ROWS": 1024 // n, "COLUMNS": n}) for n in (1024, 256, 64, 16, 4)),
]


def suited_columns(width: int, size_class: int, longest: int = 2048, shortest: int = 128) -> int:
    """Return the length of a tile's rows, for rows of `width` words. Those are cut to no less than `shortest`."""
    if not size_class:
        return min(max(power_of_four(width, 256), 4), longest)
    return snug_block(width, min(shortest, longest), longest)


def suited_tile(args: Arguments) -> dict[str, int]:
    """Rows share the divisions that find a column; and where x is denser down the rows, they share its sectors."""
    words, column_axes = 1024 if args["WORDS"] > 1 else 2048, args["column_axes"]
    if len(column_axes) == 1 and args["height"] == 1:
        return {"COLUMNS": words, "ROWS": 1}
    (*_, across, _), (rows, *_, down, _) = column_axes[0], args["row_axes"][0]
    depth = power_of_four(rows, 16) * 2 if 0 < abs(down) < abs(across) else 8 if len(column_axes) > 1 else 1
    if args["size_class"]:
        depth = power_of_two(args["height"], depth)
    shortest = 16 if args.get("TRANSPOSED") else 128  # turning a lane costs instructions, even if it is idle
    columns = suited_columns(args["width"] * args["WORDS"], args["size_class"], min(words, 2048 // depth), shortest)
    return {"COLUMNS": columns, "ROWS": words // columns}


@triton.jit
def own_tile(
    width: tl.tensor, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple:
    """Return this program's first row, and for each lane of a row its element and its word of that element."""
    program, across = tl.program_id(0).to(INDEX), (width - 1) // (COLUMNS // WORDS) + 1
    lane = tl.arange(0, COLUMNS)[None, :]
    return program // across * ROWS, program % across * (COLUMNS // WORDS) + lane // WORDS, lane % WORDS


@triton.jit
def offsets(number: tl.tensor, axes: tl.tuple) -> tuple:
    """Return where the `number`-th element of `axes` lies in x and in y."""
    x, y = 0, 0
    for k in tl.static_range(len(axes)):
        size, x_stride, y_stride = axes[k]
        index = number if k == len(axes) - 1 else number % size
        number, x, y = number // size, x + index * x_stride, y + index * y_stride
    return x, y


@triton.jit
def once_per_row(values: tl.tensor, WORDS: tl.constexpr) -> tl.tensor:
    """Return a value for each row of a tile, having passed them through shared memory if its words are single.

    A thread then has words in up to 16 rows, and Triton would have it work out the value for each of those itself.
    """
    if WORDS == 1 and values.numel > 1:
        values = tl.reshape(tl.gather(tl.ravel(values), tl.arange(0, values.numel), 0), values.shape)
    return values


@triton.jit
def row_offsets(row: tl.tensor, axes: tl.tuple, WORDS: tl.constexpr) -> tuple:
    """Return the `offsets` of a tile's rows. The threads share the divisions, if there are any."""
    x, y = offsets(row, axes)
    if len(axes) > 1:
        x, y = once_per_row(x, WORDS), once_per_row(y, WORDS)
    return x, y


@triton.jit
def _in_thread_order(tile: tl.tensor, WORDS: tl.constexpr, DOWN: tl.constexpr) -> tl.tensor:
    """Flatten a tile of single words, so that neighbouring threads take neighbours along its rows, or DOWN them."""
    if WORDS == 1:
        tile = tl.reshape(tl.trans(tile) if DOWN else tile, (tile.numel,))
    return tile


@triton.jit
def load_tile(
    pointers: tl.tensor, mask: tl.tensor, other: tl.tensor, WORDS: tl.constexpr, DOWN: tl.constexpr = False,
) -> tl.tensor:
    ROWS: tl.constexpr = pointers.shape[0]
    COLUMNS: tl.constexpr = pointers.shape[1]
    words = tl.load(_in_thread_order(pointers, WORDS, DOWN), _in_thread_order(mask, WORDS, DOWN), other)
    return tl.trans(tl.reshape(words, (COLUMNS, ROWS))) if DOWN else tl.reshape(words, (ROWS, COLUMNS))


@triton.jit
def store_tile(
    pointers: tl.tensor, words: tl.tensor, mask: tl.tensor, WORDS: tl.constexpr, DOWN: tl.constexpr = False,
) -> None:
    words, mask = _in_thread_order(words, WORDS, DOWN), _in_thread_order(mask, WORDS, DOWN)
    tl.store(_in_thread_order(pointers, WORDS, DOWN), words, mask)
