"""The references on short rows: an index for each row would be many times the result."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.samples import CALLS, PROGRAMS
from tests.samples import check_program as check
from tests.support import assert_same_bits
from tilemove import launch
from tilemove.launch._contracts import pieces, rows

pytestmark = pytest.mark.parametrize("path", ["torch"], indirect=True)
N, MIB = 1 << 22, 1 << 20


def peak_bytes(call):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        result = call()
    events = sorted((e.start_ns(), e.nbytes()) for e in profile.kineto_results.events() if e.name() == "[memory]")
    return int(torch.tensor([nbytes for _, nbytes in events]).cumsum(0).max()), result


def data(*shape):
    return torch.zeros(shape, dtype=torch.uint8)


def ones(*shape):
    return torch.ones(shape, dtype=torch.int32)


def every(step):
    return torch.arange(0, N + 1, step)


LARGE = {
    "padded_to_jagged": lambda: (launch.padded_to_jagged, data(N // 64, 64), every(64)),
    "jagged_to_padded": lambda: (launch.jagged_to_padded, data(N), every(64)),
    "gather_rows": lambda: (launch.gather_rows, data(9), ones(N)),
    "gather_kv_cache": lambda: (launch.gather_kv_cache, data(2, 1), None, ones(N // 64, 64), every(64)),
    "feeds_repeat": lambda: (launch.feeds_repeat, data(N), ones(N)),
    "one large count": lambda: (launch.feeds_repeat, data(1), 2 * N * ones(1)),
    "a batch of feeds_repeat": lambda: (launch.feeds_repeat, data(N // 64, 16), 4 * ones(N // 64, 16)),
    "long members": lambda: (launch.feeds_repeat, data(2, N // 2), ones(2, N // 2)),
    "roll in segments": lambda: (lambda x, offsets: launch.roll(x, 1, 0, offsets=offsets), data(N), every(64)),
    "roll by rows": lambda: (launch.roll, data(N // 16, 16), ones(N // 16), 1),
    "trttp": lambda: (launch.trttp, data(2048, 2048)),
    "a batch of tpttr": lambda: (launch.tpttr, data(1, 2048 * 2049 // 2)),
    "ragged_range": lambda: (launch.ragged_range, every(64)),
    "slot_mapping": lambda: (launch.slot_mapping, ones(64, 1), ones(N // 4), every(N // 64) // 4, 4),
}


@pytest.mark.parametrize("make", LARGE.values(), ids=LARGE)
def test_at_most_twice_the_result_and_32_mib(make):
    function, *args = make()
    peak, result = peak_bytes(lambda: function(*args))
    assert peak <= 2 * tree_leaves(result)[0].nbytes + 32 * MIB


@pytest.mark.parametrize("call", [
    lambda table, offsets: launch.slot_mapping(table, torch.tensor([5]), offsets, 16),
    lambda table, offsets: launch.gather_kv_cache(data(2, 16), None, table, offsets),
], ids=["slot_mapping", "gather_kv_cache"])
def test_the_check_of_one_token_does_not_copy_the_table(call):
    table, offsets = ones(1, 1).expand(2048, 8192), torch.arange(2049).clamp(max=1)
    assert peak_bytes(lambda: call(table, offsets))[0] < MIB


@pytest.mark.parametrize("piece", [1, 5, 16, 80])
def test_results_and_gradients_do_not_depend_on_the_pieces(monkeypatch, piece):
    for module in (pieces, rows):
        monkeypatch.setattr(module, "PIECE", piece)
    for program in PROGRAMS.values():
        check(program.ours, program, 7, gradients=program.differentiable)
    for ours, oracle in (CALLS[name] for name in CALLS if "ttp" in name or "ttr" in name):
        batch = torch.randn(2, 6, 6)
        assert_same_bits(ours(batch), oracle(batch))
