"""Sweep `advance_step` over the requests of a decode step."""

import sys

import torch

from tilemove import launch
from tilemove.perf.scripts.walking import Call, walk

BLOCK_SIZE, TABLE_WIDTH = 16, 64


def calls(requests: int, device: torch.device) -> tuple[Call, Call]:
    tokens, positions, slots = (torch.zeros(requests, dtype=torch.int64, device=device) for _ in range(3))
    sampled = torch.arange(requests, device=device)
    lengths = sampled * 37 % (BLOCK_SIZE * TABLE_WIDTH // 2)
    table = torch.arange(requests * TABLE_WIDTH, device=device).view(requests, TABLE_WIDTH)

    def ours() -> None:
        launch.advance_step(tokens, sampled, positions, lengths, slots, table, requests, requests, BLOCK_SIZE)

    def torchs() -> None:
        tokens.copy_(sampled)
        positions.copy_(lengths)
        blocks = table.gather(1, (lengths // BLOCK_SIZE)[:, None])[:, 0]
        slots.copy_(blocks * BLOCK_SIZE + lengths % BLOCK_SIZE)
        lengths.add_(1)

    return ours, torchs


if __name__ == "__main__":
    sys.exit(walk("advance_step", "requests", [16, 128, 1024, 8192], calls))
