"""Triton kernels and their autotune configs. Internal: call them through `tilemove.launch`."""

__all__: list[str] = []
