"""What the tests of tuning share. They take the `gpu` fixture."""

import torch

from tilemove import launch
from tilemove.launch._runtime import backends, winners


def roll(rows=300, columns=1024, dtype=torch.float32):
    return launch.roll(torch.empty(rows, columns, dtype=dtype), 8, 1)


def new_process(gpu):
    winners._known.clear()
    winners.TUNED_HERE.clear()
    backends.forget_plans()
    gpu.timed = 0
