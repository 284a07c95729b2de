import torch

from tests.segments import FORMS, indices, listed
from tests.support import (
    Program,
    check_move,
    device,
    half,
    tensor,
    whole_numbers,
)
from tilemove import launch


def feeds_repeat(feeds, counts, output_size=None):
    rows = []
    for row, count in enumerate(map(int, counts)):
        rows += [row] * (count if output_size is None else min(count, output_size - len(rows)))
    copies = feeds[torch.tensor(rows, dtype=torch.int64)]
    return torch.cat([copies, feeds.new_zeros((output_size or len(rows)) - len(rows), *feeds.shape[1:])])


def call(counts, size, check=None, counts_dtype=torch.int64):
    def ours(x, **out):
        repeats = torch.tensor(counts, dtype=counts_dtype, device=x.device)
        return launch.feeds_repeat(x, repeats, size, check=check, **out)

    return ours, lambda x: x[:0] if size == 0 else feeds_repeat(x, counts, size)


def repeated_members(feeds, counts, size=None):
    counts = listed(counts)
    size = max([0, *(sum(max(count, 0) for count in member) for member in counts)]) if size is None else size
    members = [call(member, size)[1](rows)[None] for rows, member in zip(feeds, counts, strict=True)]
    return torch.cat(members) if members else feeds.new_zeros(0, size, *feeds.shape[2:]) + feeds.sum()


def batched(counts, size, form=FORMS[2]):
    def ours(x, **out):
        return launch.feeds_repeat(x, indices(counts, x, form), size, check=False, **out)

    return ours, lambda x: repeated_members(x, counts, size)


CALLS = {
    "feeds_repeat": call([2, 0, 1, 3, 0, 1], 9),
    "a batch of feeds_repeat": batched([[(b * n) % 3 for n in range(6)] for b in range(6)], 7),
}
PROGRAMS = {
    "feeds_repeat to a size": Program(
        lambda x, counts: launch.feeds_repeat(x, counts, 2 * x.shape[0]),
        lambda x, counts: feeds_repeat(x, counts, 2 * len(x)),
        lambda batch: (whole_numbers(batch, 3), torch.randint(3, (batch,)).to(device())),
    ),
    "a length regulator": Program(
        launch.feeds_repeat, repeated_members,
        lambda batch: (whole_numbers(batch, 4, 2), torch.randint(3, (batch, 4)).to(device())),
    ),
    "a length that depends on data": Program(
        lambda x, counts: launch.slice_v3(launch.roll(launch.feeds_repeat(x, counts), 1, 0), [1, 0], [2, -1]),
        lambda x, counts: feeds_repeat(x, counts).roll(1, 0)[1:3],
        lambda batch: (whole_numbers(3, 2), tensor([0, 3, batch])),
    ),
}
SHARDED = {
    "a batch of feeds_repeat": (*batched([[2, 0], [1, 3], [0, 0]], 5), (3, 2, 4), {2}),
    "feeds_repeat": (*call([2, 0, 1, 3, 1], 9), (5, 3), {1}),
    "feeds_repeat of no fixed size": (*call([2, 0, 1, 3, 1], None), (5, 3), {1}),
}
BATCHED = {
    "a batch of feeds_repeat": lambda batch: launch.feeds_repeat(
        half(batch, batch, 256), torch.ones(batch, batch, dtype=torch.int64), 4 * batch, check=False
    ),
    "feeds_repeat": lambda batch: launch.feeds_repeat(
        half(batch, 512), torch.ones(batch, dtype=torch.int64), 128 * batch, check=False
    ),
}


def check(counts, row, size, *args, check=None, counts_dtype=torch.int64, **options):
    check_move(*call(counts, size, check, counts_dtype), (len(counts), *row), *args, **options)
