import torch.nn.functional as F

from tests.support import (
    Program,
    bound,
    half,
    whole_numbers,
)
from tilemove import launch


def pad(x, widths, fill=0):
    return F.pad(x, widths, value=fill)


def call(*args, **keywords):
    return bound(launch.pad, pad, *args, **keywords)


CALLS = {"pad": call((2, -1, -2, 1))}
PROGRAMS = {
    "pad to a multiple": Program(
        *(lambda x, f=f: f(x, (1, 0, 0, 4 - x.shape[0] % 4), fill=-2.5) for f in (launch.pad, pad)),
        lambda batch: (whole_numbers(batch, 3),),
    ),
}
SHARDED = {"pad": (*call((0, 0, 1, -1)), (3, 4, 5), {0, 2}), "pad with a fill": (*call((2, 1), fill=3), (3, 4), {0})}
BATCHED = {"pad": lambda batch: launch.pad(half(batch, 64, 56, 56), (1, 1, 1, 1))}
