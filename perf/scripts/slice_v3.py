"""Sweep `slice_v3` over the tokens of a fused QKV projection, from which it takes the keys."""

import sys

import torch

from tilemove import launch
from tilemove.perf.scripts.walking import Call, walk

QUERIES, KEYS = 4096, 1024


def calls(tokens: int, device: torch.device) -> tuple[Call, Call]:
    qkv = torch.randn(tokens, QUERIES + 2 * KEYS, device=device).half()
    return lambda: launch.slice_v3(qkv, (0, QUERIES), (-1, KEYS)), lambda: qkv[:, QUERIES:QUERIES + KEYS].clone()


if __name__ == "__main__":
    sys.exit(walk("slice_v3", "tokens", [64, 256, 1024, 4096], calls))
