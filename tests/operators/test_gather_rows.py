import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.gather_rows import call, check
from tests.segments import EXTREMES, FORMS, any_index, drawn, each_form
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    Fenced,
    check_gradient,
    device,
    each_target,
    each_tiling,
    on_both_paths,
    tensor,
)
from tilemove import launch
from tilemove.launch._runtime import backends

pytestmark = on_both_paths


def with_runs(count, rows):
    """Runs of consecutive rows and of none, and near misses of a run."""
    index = [10, 11, 100 % rows, 13, -1, -5, -1, 0]
    while len(index) < count:
        first, length = drawn(2, rows - 1)
        index += [*range(first, min(first + length, rows)), -1][:count - len(index)]
    return index


@each_tiling
@pytest.mark.parametrize(("count", "shape", "dtype"), [
    (150, (120, 256), torch.float16), (300, (200, 13), torch.float32), (1100, (700,), torch.int64),
    (9, (14, 9001), torch.float32),
])
def test_every_tiling(tiling, count, shape, dtype):
    check(with_runs(count, shape[0]), shape, dtype)


@each_tiling
@pytest.mark.parametrize(("row", "dtype"), [((64, 16), torch.half), ((70, 21), torch.uint8), ((17, 35), torch.int64)])
def test_rows_that_are_transposed_matrices(tiling, row, dtype):
    check([5, -1, 0, 6, 6, 2], (7, *row), dtype, ([row[0] * row[1], 1, row[0]], 0))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    check([2, -1, 3, 3, 0], (4, 5), dtype, out_layout=None)


@each_target
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_input_and_as_out(tiling, layout):
    check([2, 3, -1, 0], (4, 3, 2, 4), layout=layout)
    check([2, 3, -1, 0], (4, 3, 2, 4), out_layout=layout)


@each_target
def test_rows_of_many_axes_and_rows_that_lie_between_each_other(tiling):
    check([1, -1, 0], (2, 2, 2, 2, 2, 3), layout="padded")
    check([1, 2, -1, 0], (40, 3), layout="transposed", out_layout="transposed")
    check([1, 2, -1], (4, 2, 3, 6), layout=([28, 6, 0, 1], 0), out_layout=([90, 37, 12, 2], 0))


@each_target
@each_form
@pytest.mark.parametrize("row", [(), (40,)], ids=["short", "long"])
def test_unchecked_indices_beyond_the_rows_are_none(tiling, form, row):
    check([3, 4, 5, 2**31 - 1, -(2**31), 1], (5, *row), form=form)
    check([1, *EXTREMES, 2], (5, *row), form=(torch.int64, form[1]))


@each_target
@pytest.mark.parametrize(("row", "dtype"), [((), torch.uint8), ((3,), torch.half), ((5,), torch.int64)])
def test_short_rows_close_together_and_far_apart(tiling, row, dtype):
    check([*range(0, 3000, 2), *[-1] * 2100, *drawn(300, 19999)], (20000, *row), dtype, form=FORMS[0])


@pytest.mark.parametrize(("index", "shape"), [([], (3, 2)), ([-1, 0], (0, 2)), ([1, 0], (2, 0)), ([], (0,))])
def test_empty_tensors(index, shape):
    check(index, shape, out_layout=None)


@pytest.mark.parametrize(("x", "index", "error", "message"), [
    ([7, 8], [0, 2], ValueError, r"index\[1\] is 2, but there are only 2 rows"),
    ([7, 8], [[0, 1]], ValueError, r"index must have shape \[M\]"),
    ([7, 8], [0.0, 1.0], TypeError, "index must have dtype int32 or int64"),
    (7, [0, 0], ValueError, "0-d"),
])
def test_refusals_write_nothing(x, index, error, message):
    out = Fenced((2,), torch.int64)
    with pytest.raises(error, match=message):
        launch.gather_rows(tensor(x), tensor(index), check=True, out=out.tensor)
    assert out.unchanged()


@each_target
def test_rows_that_are_permuted_within_are_copied_first_if_they_are_read_often(tiling, monkeypatch):
    backend = backends.for_device(device())
    if backend is not backends.TORCH:
        monkeypatch.setattr(f"tilemove.launch._tiling.{backend.kernels}.rows.STAGED_WORDS", 1 << 14)
    # A side of 12 is too short for a GPU's patches.
    x, index = torch.randint(1000, (3, 12, 64), dtype=torch.int16).to(device()).mT, tensor(drawn(24, 2))
    with launch.explain() as launches:
        assert torch.equal(launch.gather_rows(x, index).cpu(), x.cpu()[index.cpu()])
    assert len(launches) == (1 if backend is backends.TORCH else 2)


@pytest.fixture(params=["scanned", "sorted"])
def summing(request, monkeypatch):
    if request.param == "sorted":
        monkeypatch.setattr("tilemove.launch._contracts.gather_rows.SCANNED_INDICES", 0)


@each_target
@pytest.mark.parametrize(("row", "layout"), [((), "contiguous"), ((256,), "contiguous"), ((2, 3), "transposed")])
def test_the_gradient_adds_repeated_rows(tiling, summing, row, layout):
    index = [*drawn(200, 69), *[3] * 150, -1, 70, 2**40]
    check_gradient(*call([index[k] for k in torch.randperm(len(index))]), (70, *row), torch.bfloat16, layout)


@each_target
@pytest.mark.parametrize(("indices", "dtype", "row"), [
    (1, torch.float16, (520,)), (129, torch.complex64, (3,)), (513, torch.float32, (257,)), (2048, torch.float32, (1,)),
])
def test_a_small_gradient_takes_one_launch_on_a_gpu(tiling, indices, dtype, row):
    with launch.explain() as launches:
        check_gradient(*call([*drawn(indices - 1, 32), 7]), (33, *row), dtype)
    if backends.for_device(device()).kernels == "simt":
        assert [each.name for each in launches if "sum" in each.name] == ["simt.sum_by_index.sum_by_index_kernel"]


@pytest.mark.parametrize(("index", "rows"), [([], 3), ([-1], 0)])
def test_the_gradient_of_empty_tensors(index, rows):
    check_gradient(*call(index), (rows, 2))


@each_target
@pytest.mark.parametrize("exact_up_to", [5, 4])
def test_ascends_gradient_sorts_floats_where_they_are_exact(tiling, monkeypatch, exact_up_to):
    sort, keys = torch.Tensor.sort, []
    monkeypatch.setattr(torch.Tensor, "sort", lambda x, **options: keys.append(x.dtype) or sort(x, **options))
    monkeypatch.setattr("tilemove.launch._contracts.gather_rows.EXACT_IN_FLOAT32", exact_up_to)
    monkeypatch.setattr("tilemove.launch._contracts.gather_rows.SCANNED_INDICES", 0)
    check_gradient(*call([4, -1, 0, 4, 2**40]), (5, 2))
    backend = backends.for_device(device())
    key = torch.float32 if backend.is_npu and exact_up_to == 5 else torch.int16
    assert keys == ([] if backend is backends.TORCH else [key])


def test_the_gradient_repeats_to_the_bit(summing):
    x, index = torch.zeros(20, 5).to(device()).requires_grad_(), tensor(drawn(900, 19))
    grad = torch.randn(900, 5).to(device())
    assert torch.equal(*(torch.autograd.grad(launch.gather_rows(x, index), x, grad)[0] for _ in range(2)))


@given(st.data(), shapes(4, 300), st.integers(0, 40))
def test_random_calls_with_any_indices(data, row, rows):
    pieces = data.draw(st.lists(st.tuples(any_index(rows), st.integers(1, 9)), max_size=12))
    index = [min(first + k, 2**63 - 1) for first, length in pieces for k in range(length)]
    check_anywhere(data, *call(index, data.draw(st.sampled_from(FORMS))), (rows, *row))
