"""Sweep `feeds_repeat` over a ranking model's users, each of whom has 20 to 60 candidates."""

import sys

import torch

from tilemove import launch
from tilemove.perf.scripts.walking import Call, walk

FEATURES = 256


def calls(users: int, device: torch.device) -> tuple[Call, Call]:
    feeds = torch.randn(users, FEATURES, device=device).half()
    counts = torch.randint(20, 61, (users,), generator=torch.Generator().manual_seed(0))
    size, counts = int(counts.sum()), counts.to(device)
    return lambda: launch.feeds_repeat(feeds, counts, size), lambda: feeds.repeat_interleave(
        counts, 0, output_size=size
    )


if __name__ == "__main__":
    sys.exit(walk("feeds_repeat", "users", [16, 64, 256, 1024], calls))
