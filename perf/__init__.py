"""Benchmarks, inspection and the `tilemove` command. Only the command is public."""

__all__: list[str] = []
