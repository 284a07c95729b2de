import torch

from tests.oracles.advance_step import wrapped
from tests.segments import (
    FORMS,
    drawn,
    indices,
    listed,
    offsets_of,
    owners,
)
from tests.support import Fenced, Program, device, tensor
from tilemove import launch


def counted(place, owner, starts, bits=64):
    return 0 if owner is None else wrapped((starts[owner[0]] if starts else 0) + place - owner[1], bits)


def ragged_range(offsets, size=None, starts=None, bits=64):
    size = max(listed(offsets)[-1], 0) if size is None else size
    return [counted(place, owner, listed(starts), bits) for place, owner in enumerate(owners(offsets, size))]


def slot_for(position, owner, table, block_size, rows=None, cp_size=1, cp_rank=0, cp_interleave=1, bits=64):
    row = -1 if owner is None else owner[0] if rows is None else rows[owner[0]]
    if not 0 <= row < len(table) or position < 0 or position // cp_interleave % cp_size != cp_rank:
        return -1
    local = position // (cp_interleave * cp_size) * cp_interleave + position % cp_interleave
    column, within = divmod(local, block_size)
    slot = table[row][column] * block_size + within if column < len(table[row]) else -1
    return slot if 0 <= slot < 1 << bits - 1 else -1


def slot_mapping(table, positions, offsets, block_size, rows=None, **options):
    pairs = zip(listed(positions), owners(offsets, len(positions)), strict=True)
    return [slot_for(*pair, listed(table), block_size, listed(rows), **options) for pair in pairs]


def _requests(batch):
    offsets = tensor(offsets_of(drawn(batch, 3)), dtype=torch.int32)
    return tensor(drawn(3 * batch, 7), dtype=torch.int64), offsets, torch.randint(-1, 5, (batch,)).to(device())


PROGRAMS = {
    "ragged_range to a size": Program(
        lambda offsets, starts: launch.ragged_range(offsets, 3 * starts.shape[0], starts=starts),
        lambda offsets, starts: tensor(ragged_range(offsets, 3 * len(starts), starts), dtype=torch.int64),
        lambda batch: _requests(batch)[1:],
    ),
    "ragged_range of no fixed size": Program(
        launch.ragged_range, lambda offsets: tensor(ragged_range(offsets), dtype=torch.int64),
        lambda batch: _requests(batch)[1:2],
    ),
    "slot_mapping into int32": Program(
        lambda table, positions, offsets, rows, out: launch.slot_mapping(
            table, positions, offsets, 2, rows=rows, cp_size=2, cp_rank=1, out=out
        ) * 2,
        lambda table, positions, offsets, rows, out: out.copy_(
            tensor(slot_mapping(table, positions, offsets, 2, rows, cp_size=2, cp_rank=1))
        ) * 2,
        lambda batch: (torch.randint(99, (5, 2)).to(device()), *_requests(batch), tensor([7] * 3 * batch).int()),
    ),
}
BATCHED = {
    "ragged_range": lambda batch: launch.ragged_range(torch.zeros(batch + 1).int(), 600 * batch, check=False),
    "slot_mapping": lambda batch: launch.slot_mapping(
        torch.zeros(batch, batch, dtype=torch.int32), torch.zeros(600 * batch, dtype=torch.int64),
        torch.zeros(batch + 1, dtype=torch.int32), 16, check=False,
    ),
}
OUTS = [(torch.int64, "contiguous"), (torch.int32, "stepped"), (torch.int32, "offset"), (torch.int64, "stepped")]


def ranges(offsets, size, starts, form=FORMS[2], out=OUTS[0], check=False):
    fence = Fenced((size,), *out)
    tensors = {"offsets": indices(offsets, form=form), "starts": indices(starts, form=form)}
    assert launch.ragged_range(**tensors, output_size=size, check=check, out=fence.tensor) is fence.tensor
    assert fence.fence_intact()
    return fence.tensor.tolist()


def slots(table, positions, offsets, block_size, rows=None, form=FORMS[2], out=OUTS[0], check=False, **options):
    fence, shape = Fenced((len(positions),), *out), (len(table), len(table[0]) if table else 0)
    tensors = indices(table, form=form, shape=shape), indices(positions, form=form), indices(offsets, form=form)
    launch.slot_mapping(*tensors, block_size, rows=indices(rows, form=form), check=check, out=fence.tensor, **options)
    assert fence.fence_intact()
    return fence.tensor.tolist()
