import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.advance_step import (
    STATE,
    check_step,
    fenced,
    step,
    values,
)
from tests.strategies import ANY_INT64, tilings
from tests.support import (
    each_target,
    each_tiling,
    forced_tiling,
    on_both_paths,
    tensor,
)
from tilemove import launch

pytestmark = on_both_paths

MIXED = ("seq_lens", "block_tables")
ALL = (*STATE, "sampled_token_ids", "block_tables", "spec_token", "accepted_num")
MODES = {"default": ({}, {}), "cann": ({}, {"cann_cores": 5}), "speculative": ({"drafts": 2}, {})}
each_mode = pytest.mark.parametrize(("shape", "options"), MODES.values(), ids=MODES)
EXTREMES = [0, 1, -1, -2, 31, 32, 2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32, 2**61, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize(("cores", "want"), [
    (None, [[40, 41, 0, 0], [3, 6, 0, 0], [4, 7, 1, 1], [23, 14, -1, -1]]),
    (40, [[40, 41, 0, 9], [3, 6, 0, 9], [4, 7, 1, 1], [23, 18, -1, 9]]),
])
def test_worked_example(cores, want):
    tokens, positions, lengths, slots = state = tensor([[9] * 4, [9] * 4, [3, 6, 1, 1], [9] * 4])
    table = tensor([[5, 2], [7, 3], [0, 0], [0, 0]])
    launch.advance_step(tokens, tensor([[40], [41]]), positions, lengths, slots, table, 4, 2, 4, cann_cores=cores)
    assert state.tolist() == want


def test_worked_speculative_example():
    tokens, positions, lengths, slots = state = tensor([[0] * 3, [1, 2, 3], [0] * 3, [0] * 3])
    launch.advance_step(
        tokens, tensor([[30, 31, -1]]), positions, lengths, slots, tensor([[5, 2]]), 1, 1, 4,
        spec_token=tensor([[60, 61]]), accepted_num=tensor([1]),
    )
    assert state.tolist() == [[31, 60, 61], [3, 4, 5], [4, 5, 6], [23, 8, 9]]


@each_tiling
@pytest.mark.parametrize(("shape", "options"), [
    ({"requests": 1100, "queries": 531}, {}), ({"requests": 300, "queries": 70}, {"cann_cores": 3}),
    ({"requests": 77, "drafts": 4}, {}), ({"requests": 5, "drafts": 300}, {}),
])
def test_every_tiling(tiling, shape, options):
    check_step(fenced(values(**shape), MIXED), check=True, **options)


@each_target
@pytest.mark.parametrize("width", [1, 32, 33, 3000])
def test_drafts_in_a_table_of_short_or_long_rows(tiling, width):
    check_step(fenced(values(45, width=width, block_size=8, drafts=2)), 8, check=False)


@each_tiling
def test_strided_drafts_fit_every_tiling(tiling):
    check_step(fenced(values(40, width=1, block_size=8, drafts=1, flat=False), layout="stepped"), 8, check=False)


@each_target
@each_mode
@pytest.mark.parametrize(("layout", "narrow", "block_size"), [
    ("stepped", (), 4), ("transposed", ALL, 3), ("padded", ALL[::2], 1),
])
def test_strides_dtypes_and_block_sizes(tiling, shape, options, layout, narrow, block_size):
    tensors = values(9, None if shape else 7, block_size=block_size, flat=layout == "stepped", **shape)
    check_step(fenced(tensors, narrow, layout), block_size, check=True, **options)


@pytest.mark.parametrize(("requests", "queries"), [(0, 0), (5, 0), (5, 5), (1, 1)])
def test_no_queries_and_no_padding(requests, queries):
    check_step(fenced(values(requests, queries)), check=True)


def test_steps_across_block_boundaries():
    fences = fenced(values(4) | {"seq_lens": torch.tensor([0, 2, 3, 4])})
    for _ in range(6):
        check_step(fences, check=True)


@each_target
@each_mode
@pytest.mark.parametrize(("narrow", "block_size"), [((), 4), (ALL[::2], 1), (ALL[1::2], 3), (("slot_mapping",), 4)])
def test_unchecked_values_follow_the_formulas(tiling, shape, options, narrow, block_size):
    for _ in range(4):
        tensors = values(40, **shape)
        for source in tensors.values():
            wild = torch.tensor(EXTREMES)[torch.randint(len(EXTREMES), source.shape)]
            source.copy_(torch.where(torch.rand(source.shape) < 0.4, wild, source))
        check_step(fenced(tensors, narrow), block_size, check=False, **options)


@each_mode
def test_a_table_with_no_columns_gives_no_slots(shape, options):
    check_step(fenced(values(3, width=0, **shape)), check=False, **options)


@each_target
@pytest.mark.parametrize(("length", "options", "slot"), [
    (5, {"check": False}, -1), (3, {"check": True}, 23), (5, {"cann_cores": 4, "check": True}, -3),
], ids=["reached", "unused", "cann"])
def test_a_tables_negative_padding(tiling, length, options, slot):
    tokens, positions, lengths, slots = state = tensor([[0], [0], [length], [0]])
    launch.advance_step(tokens, tensor([40]), positions, lengths, slots, tensor([[5, -1]]), 1, 1, 4, **options)
    assert state.tolist() == [[40], [length], [length + 1], [slot]]


def test_columns_of_one_buffer_do_not_alias():
    state = tensor([[0, 0, 3, 0], [0, 0, 6, 0]])
    tokens, positions, lengths, slots = state.unbind(1)
    launch.advance_step(tokens, tensor([40, 41]), positions, lengths, slots, tensor([[5, 2], [7, 3]]), 2, 2, 4)
    assert state.tolist() == [[40, 3, 4, 23], [41, 6, 7, 14]]


@pytest.mark.parametrize(("drafts", "name", "value", "narrow", "message"), [
    (0, "seq_lens", 32, (), r"request 0, from seq_lens, is 32, but block_tables covers \[0, 32\)"),
    (0, "seq_lens", -1, (), "is -1, but block_tables covers"),
    (0, "block_tables", -1, (), r"request 0 reaches block_tables\[0, \d\], which is -1"),
    (2, "block_tables", -7, (), "which is -7 and names no block"),
    (0, "block_tables", 2**30, ("slot_mapping",), "slot_mapping would receive .* torch.int32"),
    (0, "block_tables", 2**62, (), "slot_mapping would receive .* torch.int64"),
    (0, "sampled_token_ids", 2**31, ("input_tokens",), "input_tokens would receive 2147483648"),
    (2, "accepted_num", -1, (), r"accepted_num\[0\] is -1"),
    (2, "accepted_num", 2**63 - 1, (), "block_tables covers"),
    (2, "sampled_token_ids", -1, (), "must start with a valid token"),
])
def test_checked_values(drafts, name, value, narrow, message):
    tensors = values(3, drafts=drafts)
    tensors[name].fill_(value)
    fences = fenced(tensors, narrow)
    with pytest.raises(ValueError, match=message):
        step(fences, check=True)
    assert all(fence.unchanged() for fence in fences.values())


@pytest.mark.parametrize(("drafts", "change", "error", "message"), [
    (0, lambda t: {"block_size": 0}, ValueError, "block_size must be .* got 0"),
    (0, lambda t: {"num_queries": 4}, ValueError, r"num_queries must be in \[0, num_seqs = 3\]"),
    (0, lambda t: {"num_seqs": 3.0}, TypeError, "num_seqs must be an integer"),
    (0, lambda t: {"seq_lens": None}, TypeError, "seq_lens must be a tensor, got NoneType"),
    (0, lambda t: {"seq_lens": [1, 2, 3]}, TypeError, "seq_lens must be a tensor, got list"),
    (0, lambda t: {"seq_lens": t["seq_lens"].cpu().to_sparse()}, TypeError, "seq_lens must be a dense tensor"),
    (0, lambda t: {"cann_cores": 0}, ValueError, "cann_cores must be at least 1"),
    (0, lambda t: {"seq_lens": t["seq_lens"][:2]}, ValueError, r"seq_lens must have shape \(3,\) or \(3, 1\)"),
    (0, lambda t: {"seq_lens": t["seq_lens"].float()}, TypeError, "seq_lens must have dtype"),
    (0, lambda t: {"block_tables": t["block_tables"][0]}, ValueError, "block_tables must have shape"),
    (0, lambda t: {"input_positions": t["seq_lens"]}, ValueError, "input_positions overlaps seq_lens"),
    (0, lambda t: {"input_tokens": t["sampled_token_ids"]}, ValueError, "input_tokens overlaps sampled_token_ids"),
    (0, lambda t: {"slot_mapping": t["block_tables"][:, 1]}, ValueError, "slot_mapping overlaps block_tables"),
    (0, lambda t: {"seq_lens": t["seq_lens"][:1].expand(3)}, ValueError, "seq_lens overlaps itself"),
    (2, lambda t: {"accepted_num": None}, ValueError, "accepted_num is None"),
    (2, lambda t: {"spec_token": None}, ValueError, "spec_token is None"),
    (2, lambda t: {"cann_cores": 40}, ValueError, "cann_cores must be None"),
    (2, lambda t: {"num_queries": 2}, ValueError, "num_queries must equal num_seqs"),
    (2, lambda t: {"spec_token": t["spec_token"][:, :0]}, ValueError, "K >= 1"),
])
def test_refused_arguments(drafts, change, error, message):
    fences = fenced(values(3, drafts=drafts))
    with pytest.raises(error, match=message):
        step(fences, check=False, **change({name: fence.tensor for name, fence in fences.items()}))
    assert all(fence.unchanged() for fence in fences.values())


@given(
    st.data(), st.integers(0, 70), st.integers(0, 5), st.sampled_from([1, 2, 3, 16, 48, 2**30, 2**40]),
    st.sampled_from([0, 0, 1, 3, 17]),
)
def test_random_calls_with_any_values(data, requests, width, block_size, drafts):
    queries = requests if drafts else data.draw(st.integers(0, requests))
    cores = None if drafts else data.draw(st.none() | st.integers(1, 50))
    tensors = values(requests, queries, width, block_size, drafts, flat=data.draw(st.booleans()))
    for source in tensors.values():
        for place, value in data.draw(st.lists(st.tuples(st.integers(0, 99), ANY_INT64), max_size=4)):
            source.view(-1)[place % max(source.numel(), 1):][:3] = value
    narrow = data.draw(st.sets(st.sampled_from(sorted(tensors))))
    layout = data.draw(st.sampled_from(["contiguous", "offset", "padded", "stepped", "transposed"]))
    with forced_tiling(data.draw(tilings())):
        check_step(fenced(tensors, narrow, layout), block_size, cann_cores=cores, check=False)
