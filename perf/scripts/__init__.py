"""A sweep script for each of CANN's five operators. Run one as `python -m tilemove.perf.scripts.roll`, or copy it."""
