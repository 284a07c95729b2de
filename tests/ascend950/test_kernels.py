"""The kernels of `simt/`, as the 950's compiler makes them, against the usual oracles."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from tests.ascend950 import compiler, standin
from tests.oracles import advance_step, feeds_repeat, gather_rows, roll, slice, triangle
from tests.support import Fenced, assert_same_bits, check_gradient, check_move, kernel_names
from tilemove import launch
from tilemove.perf import ops
from tilemove.perf.cases.workload import Workload
from tilemove.triton_kernels.tuning import TIMED

# No signal can interrupt a kernel that never ends.
pytestmark = [pytest.mark.usefixtures("simt"), pytest.mark.timeout(300, method="thread")]
BYTES = 1 << 15
DEMOS = {op: next(case for case in ops.FORWARD if case.op == op and case.demo) for op in ops.KINDS}
# The newest Triton-Ascend has the compiler loop over the grid, and earlier ones start each program.
both_grids = pytest.mark.parametrize("simt", ["newest", "earlier"], indirect=True)


def small(case):
    return Workload(case.resized(BYTES) if case.any_shape_will_do else case.shrunk(BYTES), torch.device("cpu"))


@both_grids
@pytest.mark.parametrize("op", DEMOS)
def test_every_operator(simt, op):
    workload, fences = small(DEMOS[op]), []

    def fenced(result):
        fences.append(Fenced(result.shape, result.dtype))
        return fences[-1].tensor

    call = workload.bind(workload.ours())
    assert workload.matches_torch(call)
    if workload.case.takes_out and not workload.state:
        assert workload.matches_torch(workload.bind(workload.ours(out=tree_map_only(torch.Tensor, fenced, call()))))
        assert fences and all(fence.fence_intact() for fence in fences)
    assert simt.launches
    launch.synchronize()  # no good value was reported


@pytest.mark.parametrize("rank", range(1, TIMED))
@pytest.mark.parametrize("op", ["advance_step", "trttp", "feeds_repeat", "slice_v3", "roll"])
def test_the_other_configs_that_the_tuner_times(op, rank):
    with standin.with_fields(prefers=rank):
        workload = small(DEMOS[op])
        assert workload.matches_torch(workload.bind(workload.ours()))


@pytest.mark.parametrize(("shape", "options", "narrow", "layout", "page"), [
    ({"requests": 300, "queries": 131}, {}, ("seq_lens", "block_tables"), "contiguous", 3),
    ({"requests": 300, "queries": 70}, {"cann_cores": 3}, (), "stepped", 4),
    ({"requests": 77, "drafts": 4}, {}, advance_step.STATE, "padded", 4),
    ({"requests": 5, "drafts": 70, "width": 80}, {}, (), "contiguous", 4),
], ids=["padded batch", "cann", "speculative", "many drafts"])
def test_advance_step(shape, options, narrow, layout, page):
    fences = advance_step.fenced(advance_step.values(**shape, block_size=page), narrow, layout)
    advance_step.check_step(fences, page, **options)
    launch.synchronize()


@pytest.mark.parametrize(("name", "shape", "form", "dtype"), [
    ("trttp", (2, 132, 132), {}, torch.float32),
    ("trttp", (201, 201), {"uplo": "L", "order": "row", "diagonal": False}, torch.int64),
    ("trttp", (37, 27, 27), {"uplo": "L", "order": "row", "diagonal": False}, torch.float16),
    ("trttp", (70, 3, 3), {"uplo": "L"}, torch.uint8),
    ("tpttr", (131 * 66,), {"symmetric": True}, torch.float32),
])
def test_triangles(name, shape, form, dtype):
    check_move(*triangle.call(name, **form), shape, dtype, out_layout="offset")


@pytest.mark.parametrize(("n", "row", "dtype", "layout"), [
    (150, (256,), torch.float16, "contiguous"), (300, (13,), torch.float32, "padded"),
    (1100, (), torch.int64, "contiguous"), (3, (3001,), torch.uint8, "offset"),
])
def test_feeds_repeat(n, row, dtype, layout):
    repeats = torch.randint(6, (n,)).tolist()
    feeds_repeat.check(repeats, row, sum(repeats) + n // 3, dtype, layout)
    launch.synchronize()


@pytest.mark.parametrize(("name", "shape", "args", "dtype", "layout"), [
    ("slice_v3", (5, 40, 256), ((0, 3, 19), (-1, 35, 224)), torch.uint8, "contiguous"),
    ("slice_v3", (3, 6, 5, 8), ((1, 2, 0, 3), (2, 3, -1, 4)), torch.complex128, "stepped"),
    ("slice_v3", (67, 133), ((2, 5), (60, -1)), torch.float32, "transposed"),
    ("strided_slice", (41, 224), ([-1, 39], [-225, 2], [1, 0], [-1, -2]), torch.float16, "contiguous"),
])
def test_slices(name, shape, args, dtype, layout):
    slice.check(name, shape, args, dtype, layout, "padded")


@pytest.mark.parametrize(("shape", "shifts", "dims", "dtype", "layout"), [
    ((37, 1021), 3, 1, torch.float16, "offset"),
    ((70001,), 40003, 0, torch.uint8, "contiguous"),
    ((5, 9, 301), 4000, None, torch.int16, "padded"),
    ((2, 4, 5, 8), (1, -2, 3), (0, 2, 3), torch.float64, "channels_last"),
])
def test_roll(shape, shifts, dims, dtype, layout):
    roll.check(shape, shifts, dims, dtype, layout)


@both_grids
def test_a_transpose_in_more_programs_than_cores(simt):
    """So that a core uses its shared memory again."""
    roll.check((467, 533), (5, 70), (0, 1), torch.float32, "transposed")
    assert simt.launches[-1].programs > 2 * compiler.CORES


def test_roll_with_a_fill():
    def oracle(x):
        y = x.roll((2, -3), (1, 2))
        y[:, :2], y[:, :, -3:] = 0, 0
        return y

    check_move(lambda x, **out: launch.roll(x, (2, -3), (1, 2), fill=0, **out), oracle, (2, 19, 300), torch.float16)


# The chip may divide an int32 wrongly unless it is from 0 to 2**30, and these kernels divide a caller's values.
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_roll_by_shifts_of_any_sign_and_size(dtype):
    shifts = [1, -1, -100, 2**30 + 9, 2**31 - 1, -(2**31)]
    check_move(
        lambda x, **out: launch.roll(x, torch.tensor(shifts, dtype=dtype), 1, **out),
        lambda x: torch.stack([row.roll(shift, 0) for row, shift in zip(x, shifts, strict=True)]), (6, 9, 4),
    )


@pytest.mark.parametrize("shift", [-5, 2**31 - 1])
def test_roll_of_segments_by_a_shift_of_any_sign_and_size(shift):
    check_move(
        lambda x, **out: launch.roll(x, shift, 0, offsets=torch.tensor([0, 9, 20]), **out),
        lambda x: torch.cat([x[:9].roll(shift, 0), x[9:].roll(shift, 0)]), (20, 4),
    )


def test_rows_that_are_transposed_matrices():
    check_move(*gather_rows.call([3, -1, 0, 2]), (5, 70, 21), torch.float16, ([70 * 21, 1, 70], 0))


def test_long_rows_that_each_take_their_own_shift():
    shifts = [1, -100, 2**30 + 9]
    check_move(
        lambda x, **out: launch.roll(x, torch.tensor(shifts), 1, **out),
        lambda x: torch.stack([row.roll(shift, 0) for row, shift in zip(x, shifts, strict=True)]), (3, 1100),
    )


def test_a_step_from_far_outside_its_table():
    lengths = torch.tensor([5, 2**30 - 1, 2**30, 2**31 - 2, -7])
    fences = advance_step.fenced(advance_step.values(5, block_size=9) | {"seq_lens": lengths})
    advance_step.check_step(fences, 9)
    with pytest.raises(ValueError, match=r"advance_step: seq_lens.* gives a position outside block_tables"):
        launch.synchronize()


def test_a_cache_read_from_far_outside_its_table():
    cache, out = Fenced((2, 9, 4), torch.int32, random=True), Fenced((3, 4), torch.int32)
    launch.gather_kv_cache(
        cache.tensor, None, torch.tensor([[1], [0], [0]]), torch.tensor([0, 1, 2, 3]), 3,
        seq_starts=torch.tensor([2, -20, 2**31 - 2], dtype=torch.int32), out=(out.tensor, None),
    )
    assert out.tensor.tolist() == [cache.tensor[1, 2].tolist(), [0] * 4, [0] * 4] and out.fence_intact()
    with pytest.raises(ValueError, match=r"gather_kv_cache: .* gives a position outside block_tables"):
        launch.synchronize()


@pytest.mark.parametrize(("stride", "index_type"), [(2**29, "int32"), (2**30, "int64"), (2**31 + 5, "int64")])
def test_offsets_from_2_to_the_30_take_64_bits(simt, stride, index_type):
    x = torch.empty(stride + 40, dtype=torch.uint8).as_strided((2, 33), (stride, 1))  # its other pages stay untouched
    x.copy_(torch.randint(256, x.shape))
    assert_same_bits(launch.roll(x, (1, 4), (0, 1)), x.roll((1, 4), (0, 1)))
    assert str(simt.launches[-1].args["INDEX"]) == index_type


GRADIENTS = {
    "roll": (roll.call((3, -5), (0, 1)), (9, 70), torch.float32),
    "slice_v3": (slice.call("slice_v3", (1, 2), (-1, 31)), (9, 70), torch.float16),
    "trttp": (triangle.call("trttp", "L"), (2, 70, 70), torch.float32),
    "symmetric tpttr": (triangle.call("tpttr", symmetric=True), (70 * 71 // 2,), torch.bfloat16),
    "gather_rows": (gather_rows.call([3, -1, 0, *[2] * 20, 3]), (5, 40), torch.bfloat16),
    "feeds_repeat": (feeds_repeat.call([2, 0, 5, 1, 0, 9], 20), (6, 33), torch.float16),
    "feeds_repeat, skewed": (feeds_repeat.call([1, 3000, 0, 2], 3003), (4, 8), torch.float32),
}


@pytest.mark.parametrize(("pair", "shape", "dtype"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradients(explained, pair, shape, dtype):
    check_gradient(*pair, shape, dtype)
    assert len(kernel_names(explained)) > 1


@pytest.mark.parametrize(("call", "message"), [
    (lambda x: launch.feeds_repeat(x, torch.tensor([1, -1, 2]), 3), "feeds_repeat: repeats holds a negative count"),
    (lambda x: launch.feeds_repeat(x, torch.tensor([1, 1, 2]), 3), "feeds_repeat: repeats sums to more than"),
    (lambda x: launch.gather_rows(x, torch.tensor([0, 3])), "gather_rows: index names a row beyond x"),
    (lambda x: launch.roll(x, 1, 0, offsets=torch.tensor([0, 2, 1])), "roll: offsets decreases"),
], ids=["count", "total", "index", "offsets"])
def test_a_bad_value_is_reported_once_and_later(simt, call, message):
    call(torch.ones(3, 4))
    assert not simt.launches[-1].compiled.metadata.debug  # an NPU has no usable assert
    with pytest.raises(ValueError, match=message):
        launch.synchronize()
    launch.synchronize()
