"""Fixed cases beside the drawn ones: one for each slow class that users have, and CANN's published calls."""

from typing import NamedTuple

from torch import bfloat16, float16, float32, int16, int32, int64, uint8

from tilemove.perf.cases.case import Case
from tilemove.perf.ops import KINDS


class Published(NamedTuple):
    case: Case
    operator: str  # CANN's
    us: float  # measured


def _case(op: str, name: str, shape: tuple[int, ...], dtype: object, backward: bool = False, **options: object) -> Case:
    return KINDS[op](name + ", gradient" * backward, shape, dtype, options, backward=backward)  # type: ignore[arg-type]


def _step(requests: int, entries: int, us: float) -> Published:
    case = _case("advance_step", f"{requests} requests x {entries} entries", (requests, 64), int64, drafts=entries - 1)
    return Published(case, "AdvanceStepV2", us)


def _transpose(rows: int, columns: int, dtype: object, us: float) -> Published:
    name = f"{rows} x {columns} {str(dtype).removeprefix('torch.')}"
    return Published(_case("copy", name, (rows, columns), dtype, memory_order=(1, 0)), "Transpose", us)


# From hicann/cann-bench d59d44c and, for Slice and Index, the DeepSeek profiles in `msopmodeling`.
CANN = [
    _transpose(4096, 4096, bfloat16, 70.6),
    _transpose(4096, 8192, int64, 815),
    Published(
        _case("slice_v3", "3585 x 16 x 256 to 128", (3585, 16, 256), bfloat16, begin=(0, 0, 0), size=(-1, -1, 128)),
        "Slice",
        14.4,
    ),
    Published(
        _case("slice_v3", "57360 x 256 int64 to 8", (57360, 256), int64, begin=(0, 0), size=(-1, 8)), "Slice", 37.3
    ),
    Published(_case("gather_rows", "3585 rows of 128 B", (3585, 64), bfloat16, indices=3585), "Index", 45),
    Published(_case("gather_rows", "458880 int32 from 256", (256,), int32, indices=458880), "Index", 478),
    Published(_case("scatter_rows", "16384 rows of 256 B", (16384, 128), float16), "Scatter", 16.1),
    _step(24, 11, 9.1),
    _step(756, 2, 31.6),
    _step(89, 97, 52.6),
    _step(314, 54, 118),
]
SLOTS = [
    _case("slot_mapping", f"{requests} requests x {tokens}", (requests, 256), int64, tokens=tokens, block_size=128)
    for requests, tokens in ((1, 1), (128, 2), (512, 1), (512, 8))
]
_SORTED_SUM = _case("gather_rows", "four copies of each row", (4096, 128), float16, backward=True, copies=4)
SLOW = {
    "sm90": [
        _case("feeds_repeat", "single words", (1_000_000,), int16, counts=(1, 20)), _SORTED_SUM,
        _case("jagged_to_padded", "bytes", (100_000,), uint8, lengths=(1, 90), max_length=90),
    ],
    "ascend": [
        *(_case("feeds_repeat", "short rows", (6000, 48), float16, back, counts=(0, 10)) for back in (False, True)),
        _case("tpttr", "a transposed batch", (3, 2394766), bfloat16, uplo="L", diagonal=False, memory_order=(1, 0)),
        _SORTED_SUM, _case("window_partition", "a volume", (2, 24, 24, 24, 32), float16, window=6, shift=3),
        _case("jagged_to_padded", "short rows", (8000, 4), float32, lengths=(1, 24), max_length=24),
        _case("scatter_segments", "short segments", (4096, 512), int32, lengths=(1, 4)),
    ],
}
CASES = {"sm90": SLOW["sm90"], "ascend": [*SLOW["ascend"], *SLOTS, *(published.case for published in CANN)]}
