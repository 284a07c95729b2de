import torch

from tests.segments import FORMS, indices, listed, taken
from tests.support import (
    Program,
    check_move,
    device,
    half,
    whole_numbers,
)
from tilemove import launch


def gather_rows(x, index):
    return taken(x, [row if 0 <= row < len(x) else None for row in listed(index)])


def call(index, form=FORMS[2], check=False):
    def ours(x, **out):
        return launch.gather_rows(x, indices(index, x, form), check=check, **out)

    return ours, lambda x: gather_rows(x, index)


CALLS = {"gather_rows": call([2, -1, 2, 0, 5, 2], check=None)}
PROGRAMS = {
    "gather_rows by a tensor": Program(
        launch.gather_rows, gather_rows,
        lambda batch: (whole_numbers(5, 3), torch.randint(-1, 5, (batch,), dtype=torch.int32).to(device())),
    ),
}
SHARDED = {"gather_rows": (*call([4, -1, 0, 4]), (5, 3), {1})}
BATCHED = {
    "gather_rows": lambda batch: launch.gather_rows(
        half(batch, 2048), torch.zeros(8 * batch, dtype=torch.int64), check=False
    ),
}


def check(index, shape, *args, form=FORMS[2], **options):
    check_move(*call(index, form), shape, *args, **options)
