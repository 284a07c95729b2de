"""Sweep `strttp` over the side of a matrix, whose upper triangle it packs row by row."""

import sys

import torch

from tilemove import launch
from tilemove.perf.scripts.walking import Call, walk


def calls(side: int, device: torch.device) -> tuple[Call, Call]:
    matrix = torch.randn(side, side, device=device)
    rows, columns = torch.triu_indices(side, side).to(device)
    return lambda: launch.strttp(matrix, "U", order="row"), lambda: matrix[rows, columns]


if __name__ == "__main__":
    sys.exit(walk("strttp", "side", [256, 512, 1024, 2048], calls))
