
import torch

from tests.support import (
    Program,
    half,
    whole_numbers,
)
from tilemove import launch

FORMATS = torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d


def copy(x, memory_format=torch.contiguous_format):
    return x.clone(memory_format=memory_format)


def in_formats(function):
    return lambda x: [function(x.mT, memory_format=memory_format) for memory_format in FORMATS[1:3]]


CALLS = {"copy": (launch.copy, copy)}
PROGRAMS = {
    "copy in a format": Program(*map(in_formats, (launch.copy, copy)), lambda batch: (whole_numbers(batch, 3, 2, 4),)),
}
SHARDED = {
    "copy": (launch.copy, copy, (5, 3), {0, 1}),
    "channels-last": (lambda x: launch.copy(x, memory_format=torch.channels_last), copy, (3, 2, 3, 2), range(4)),
}
BATCHED = {"copy": lambda batch: launch.copy(half(batch, 197, 12, 64).transpose(1, 2))}
