"""Sweep `roll` over the batch of a Swin-T stage's shifted windows."""

import sys

import torch

from tilemove import launch
from tilemove.perf.scripts.walking import Call, walk

IMAGE, SHIFTS, DIMS = (56, 56, 96), (-3, -3), (1, 2)


def calls(batch: int, device: torch.device) -> tuple[Call, Call]:
    x = torch.randn(batch, *IMAGE, device=device).half()
    return lambda: launch.roll(x, SHIFTS, DIMS), lambda: torch.roll(x, SHIFTS, DIMS)


if __name__ == "__main__":
    sys.exit(walk("roll", "batch", [1, 4, 16, 64], calls))
