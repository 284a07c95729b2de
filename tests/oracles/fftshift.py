import torch

from tests.support import Program, bound, whole_numbers
from tilemove import launch

fftshift, ifftshift = torch.fft.fftshift, torch.fft.ifftshift


def call(name, dim=None):
    return bound(getattr(launch, name), globals()[name], dim)


CALLS = {"fftshift": call("fftshift")}
PROGRAMS = {"ifftshift": Program(launch.ifftshift, torch.fft.ifftshift, lambda batch: (whole_numbers(batch, 3),))}
SHARDED = {"ifftshift": (*call("ifftshift", -1), (4, 5), {0})}
