"""Data-movement operators for PyTorch, as Triton kernels. `tilemove.launch` holds them."""

from tilemove import launch

__version__ = "0.3.0"
__all__ = ["__version__", "launch"]
