"""Benchmarks, inspection and the `tilemove` command. The command, `measure` and `write_csv` are public."""

from tilemove.perf._measure import measure
from tilemove.perf.bench.rows import write_csv

__all__ = ["measure", "write_csv"]
