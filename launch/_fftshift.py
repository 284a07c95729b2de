"""`fftshift` and `ifftshift`. They are rolls, so `roll`'s kernel, reference and registration serve them."""

import torch

from tilemove.launch._plan.arguments import Integers, axis, dense, integers
from tilemove.launch._roll import roll
from tilemove.launch._torch.tracers import launcher


@launcher
def fftshift(x: torch.Tensor, dim: Integers | None = None, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """Move the zero frequency to the centre of each axis in `dim`, or of every axis: `torch.fft.fftshift` in one pass.

    >>> fftshift(torch.tensor([0, 1, 2, 3, 4])).tolist()
    [3, 4, 0, 1, 2]
    """
    dims = _axes(x, dim)
    return roll(x, [x.shape[k] // 2 for k in dims], dims, out=out)


@launcher
def ifftshift(x: torch.Tensor, dim: Integers | None = None, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """Undo `fftshift`.

    >>> ifftshift(torch.tensor([0, 1, 2, 3, 4])).tolist()
    [2, 3, 4, 0, 1]
    """
    dims = _axes(x, dim)
    return roll(x, [-(x.shape[k] // 2) for k in dims], dims, out=out)


def _axes(x: torch.Tensor, dim: Integers | None) -> list[int]:
    dense("x", x)
    if not x.ndim:
        raise ValueError("x must have at least one axis, got a 0-d tensor")
    dims = range(x.ndim) if dim is None else integers("dim", dim)
    if not dims:
        raise ValueError("dim is empty; it must name at least one axis, or be None for all of them")
    return [axis("dim", k, x.ndim) for k in dims]
