"""What the kernels share on the host: tilings, tile shapes and the autotune plumbing."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import autotune  # from 3.2.1, Triton-Ascend can replace `triton.autotune` with its own

Arguments = Mapping[str, Any]

# Ascend's unified buffer pads each row of a tile, and each strided element, to this many bytes.
BUFFER_BLOCK = 32
# A GPU thread needs a register and an address for each access that is not vectorised.
NARROW_LANES_PER_WARP = 32 * 16
# Each config that a first call times must also be compiled.
MOST_TIMED = 4


class Tiling(triton.Config):
    """An autotune config that gives a tile's size; a kernel's `fit` gives it a shape for each call."""

    def __init__(self, target: str, tile_bytes: int, warps: int = 4, realign: bool = False) -> None:
        super().__init__({}, num_warps=warps, num_stages=1)
        self.target, self.tile_bytes, self.realign = target, tile_bytes, realign
        self.label = f"{target}-{tile_bytes}B" + f"-{warps}w" * (target == "gpu") + "-realign" * realign

    def lanes(self, word: int, vectorised: bool) -> int:
        """Words in a tile."""
        lanes = self.tile_bytes // word
        if self.target == "gpu" and not vectorised:
            return min(lanes, self.num_warps * NARROW_LANES_PER_WARP)
        return lanes


class Fitted(triton.Config):
    """A tiling with the block sizes and tile counts of one call."""

    def __init__(self, tiling: Tiling, values: dict[str, Any]) -> None:
        super().__init__(values, num_warps=tiling.num_warps, num_stages=1)
        self.label, self.on_gpu = tiling.label, tiling.target == "gpu"

    def all_kwargs(self) -> dict[str, Any]:
        # Triton-Ascend prints a warning for each GPU option that it is given.
        return {**self.kwargs, "num_warps": self.num_warps, "num_stages": 1} if self.on_gpu else self.kwargs


def tuned(tilings: Sequence[Tiling], fit: Callable[[Tiling, Arguments], dict[str, Any] | None], **options: Any) -> Any:
    """Triton's `autotune`, with the tilings narrowed to the call's target and shaped by `fit`.

    The first config that remains is the default. The key is empty because the launcher keeps the winners.
    """

    def prune(tilings: Sequence[Tiling], positional: Arguments, most: int = MOST_TIMED, **named: Any) -> list[Fitted]:
        args = {**positional, **named}
        distinct: dict[tuple[Any, ...], Fitted] = {}
        for tiling in tilings:
            if tiling.target == args["TARGET"] and (values := fit(tiling, args)) is not None:
                distinct.setdefault((tiling.num_warps, *values.values()), Fitted(tiling, values))
                if len(distinct) == most:
                    break
        return list(distinct.values())

    return autotune(tilings, [], prune_configs_by={"early_config_prune": prune}, do_bench=_time_briefly, **options)


def _time_briefly(call: Callable[[], None], quantiles: Sequence[float]) -> Any:
    return triton.runtime.driver.active.get_benchmarker()(call, warmup=2, rep=20, quantiles=quantiles)


def unspecialised(function: Callable[..., None]) -> Any:
    """`triton.jit` that compiles no variants for the values of integers; `*_ptr` arguments keep their alignment."""
    parameters = inspect.signature(function).parameters
    scalars = [name for name in parameters if name.islower() and not name.endswith("_ptr")]
    return triton.jit(function, do_not_specialize=scalars)


def word_bytes(pointer: Any) -> int:
    return pointer.dtype.primitive_bitwidth // 8


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(n: int) -> int:
    """The smallest power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def snug_block(size: int, shortest: int) -> int:
    """The longest power-of-two block, down to `shortest`, that pads an axis by at most an eighth."""
    block = power_of_two(size)
    while block > shortest and -size % block > size // 8:
        block //= 2
    return block


def tile_shape(lanes: int, limits: Sequence[int], shared: Sequence[int] = (0,)) -> list[int]:
    """Deal `lanes` out to axes, innermost first, up to `limits`; the `shared` axes grow first, and together."""
    blocks = [1] * len(limits)
    for group in (shared, *([axis] for axis in range(len(limits)))):
        while math.prod(blocks) < lanes and (growing := [axis for axis in group if blocks[axis] < limits[axis]]):
            blocks[min(growing, key=blocks.__getitem__)] *= 2
    return blocks


def buffer_lanes(tiling: Tiling, word: int, row: int, contiguous: bool) -> int:
    """Words in an Ascend tile with rows of `row` words, once the buffer's padding is paid for."""
    return tiling.tile_bytes // (max(word, BUFFER_BLOCK // power_of_two(row)) if contiguous else BUFFER_BLOCK)


def even_step(size: int, block: int) -> int:
    """A step of at most `block` that cuts an axis into equal tiles, so that cores get equal work."""
    granule = max(block // 32, 1)
    return cdiv(cdiv(size, cdiv(size, block)), granule) * granule


def pack_axes(axes: Sequence[Sequence[int]]) -> int:
    """Axes as one compile-time integer of 64-bit fields: Triton-Ascend has no tuple arguments."""
    fields = [field for axis in axes for field in axis]
    return sum((field + (1 << 63)) << (64 * place) for place, field in enumerate(fields))
