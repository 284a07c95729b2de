"""Triton kernels and their autotune configs. Internal: call them through `tilemove.launch`.

An operator's kernel is in the file of its name, and `common/` holds what they share. A kernel file imports Triton,
so the launchers import it only when they plan a call that needs it.
"""

__all__: list[str] = []
