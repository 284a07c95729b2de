"""`fftshift` and `ifftshift`. They are rolls, so `roll`'s kernel, reference and registration serve them."""

import torch

from tilemove.launch._plan.arguments import Integers, axis, dense, integers
from tilemove.launch._roll import roll
from tilemove.launch._torch.tracers import launcher


@launcher
def fftshift(x: torch.Tensor, dim: Integers | None = None, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """Move the zero frequency to the centre, as `torch.fft.fftshift` does, in one pass.

    Each axis in `dim`, of length `n`, is rolled by `n // 2`.

    Args:
        x: A tensor with at least one axis.
        dim: The axis or axes to shift, or None for all. An axis that is named twice moves twice.
        out: A tensor of the result's shape, dtype and device to write into, with any strides.

    Returns:
        A new contiguous tensor of `x`'s shape, or `out`.

    Raises:
        TypeError: An argument is of the wrong type or dtype.
        IndexError: An axis is out of range, even if `x` is empty.
        ValueError: `x` is 0-d, `dim` is empty, or `out` does not fit the result or overlaps `x`.

    >>> fftshift(torch.tensor([0, 1, 2, 3, 4])).tolist()
    [3, 4, 0, 1, 2]
    """
    dims = _axes(x, dim)
    return roll(x, [x.shape[k] // 2 for k in dims], dims, out=out)


@launcher
def ifftshift(x: torch.Tensor, dim: Integers | None = None, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """Undo `fftshift`, as `torch.fft.ifftshift` does, in one pass.

    Each axis in `dim`, of length `n`, is rolled by `-(n // 2)`.

    Args:
        x: A tensor with at least one axis.
        dim: The axis or axes to shift, or None for all. An axis that is named twice moves twice.
        out: A tensor of the result's shape, dtype and device to write into, with any strides.

    Returns:
        A new contiguous tensor of `x`'s shape, or `out`.

    Raises:
        TypeError: An argument is of the wrong type or dtype.
        IndexError: An axis is out of range, even if `x` is empty.
        ValueError: `x` is 0-d, `dim` is empty, or `out` does not fit the result or overlaps `x`.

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
