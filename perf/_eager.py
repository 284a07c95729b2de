"""Each operator in plain torch, at its quickest: the reference for checks, and the peer in the sweep."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch


def roll(x: torch.Tensor, shifts: Any, dims: Any = None) -> torch.Tensor:
    return torch.roll(x, shifts, () if dims is None else dims)


def slice_v3(x: torch.Tensor, begin: Sequence[int], size: Sequence[int]) -> torch.Tensor:
    box = tuple(slice(first, None if n == -1 else first + n) for first, n in zip(begin, size, strict=True))
    return x[box].clone(memory_format=torch.contiguous_format)


def strided_slice(
    x: torch.Tensor, starts: Sequence[int], ends: Sequence[int],
    axes: Sequence[int] | None = None, steps: Sequence[int] | None = None,
) -> torch.Tensor:
    box, flipped = [slice(None)] * x.ndim, []
    for k, axis in enumerate(axes or range(len(starts))):
        kept = range(*slice(starts[k], ends[k], steps[k] if steps else 1).indices(x.shape[axis]))
        box[axis] = slice(min(kept[0], kept[-1]), max(kept[0], kept[-1]) + 1, abs(kept.step)) if kept else slice(0)
        if kept.step < 0:
            flipped.append(axis)
    view = x[tuple(box)]
    return view.flip(flipped).contiguous() if flipped else view.clone(memory_format=torch.contiguous_format)


def feeds_repeat(feeds: torch.Tensor, repeats: torch.Tensor, output_size: int | None = None) -> torch.Tensor:
    if output_size is None:
        return feeds.repeat_interleave(repeats, 0)
    # A zero row takes up the padding, so the output is written once and nothing waits.
    padded = torch.cat([feeds, feeds.new_zeros(1, *feeds.shape[1:])])
    counts = torch.cat([repeats, output_size - repeats.sum(0, keepdim=True)])
    return padded.repeat_interleave(counts, 0, output_size=output_size)


def _triangle(n: int, uplo: str, order: str, diagonal: bool) -> tuple[torch.Tensor, torch.Tensor]:
    if (uplo.upper() == "L") == (order == "row"):
        line, position = torch.tril_indices(n, n, 0 if diagonal else -1)
    else:
        line, position = torch.triu_indices(n, n, 0 if diagonal else 1)
    return (line, position) if order == "row" else (position, line)


def packer(a: torch.Tensor, uplo: str = "U", order: str = "column", diagonal: bool = True) -> Callable[..., Any]:
    """`trttp` for matrices laid out like `a`, as one gather whose indices are made beforehand."""
    n, transposed = a.shape[-1], not a.is_contiguous()
    rows, columns = _triangle(n, uplo, order, diagonal)
    index = (columns * n + rows if transposed else rows * n + columns).to(a.device)
    return lambda a: (a.mT if transposed else a).flatten(-2)[..., index]


def unpacker(
    ap: torch.Tensor, uplo: str = "U", order: str = "column", diagonal: bool = True, symmetric: bool = False
) -> Callable[..., Any]:
    length = ap.shape[-1]
    n = math.isqrt(2 * length) + (not diagonal)
    rows, columns = _triangle(n, uplo, order, diagonal)
    source = torch.full((n, n), length)
    source[rows, columns] = torch.arange(length)
    if symmetric:
        source[columns, rows] = torch.arange(length)
    source = source.to(ap.device)
    if symmetric and diagonal:
        return lambda ap: ap[..., source]
    return lambda ap: torch.nn.functional.pad(ap, (0, 1))[..., source]


def advance_step(
    tokens: torch.Tensor, sampled: torch.Tensor, positions: torch.Tensor, lengths: torch.Tensor, slots: torch.Tensor,
    table: torch.Tensor, requests: int, queries: int, block_size: int,
    spec_token: torch.Tensor | None = None, accepted_num: torch.Tensor | None = None, cann_cores: int | None = None,
) -> None:
    """For flat state, and positions inside the table."""
    if spec_token is not None and accepted_num is not None:
        position = positions.view(requests, -1).add_(accepted_num[:, None] + 1)
        lengths.copy_(positions + 1)
        slots.copy_((table.gather(1, position // block_size).long() * block_size + position % block_size).view(-1))
        valid = ((sampled < 0).cumsum(1) == 0).sum(1, keepdim=True)
        tokens.copy_(torch.cat([sampled.gather(1, (valid - 1) % sampled.shape[1]), spec_token], 1).view(-1))
        return
    moving = min(queries, cann_cores or queries)
    tokens[:moving] = sampled[:moving, 0]
    positions[:moving] = lengths[:moving]
    lengths[:moving] += 1
    position = positions[:moving]
    if cann_cores:
        blocks = table.view(-1)[position // block_size] + table.shape[1] * torch.arange(moving, device=table.device)
    else:
        blocks = table.gather(1, (position // block_size)[:, None])[:, 0].long()
    slots[:moving] = blocks * block_size + position % block_size
    if queries < requests:
        padding = slice(queries, None, cann_cores)
        tokens[padding], positions[padding], slots[padding] = 0, 0, -1


def equivalent(op: str, args: Sequence[Any], keywords: dict[str, Any]) -> Callable[..., Any]:
    """A function of `args` alone that does what launcher `op` does with `keywords`."""
    if op in ("trttp", "tpttr"):
        return (packer if op == "trttp" else unpacker)(args[0], **keywords)
    return functools.partial(globals()[op], **keywords)
