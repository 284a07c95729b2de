import functools
import itertools

import numpy
import pytest
import torch
from scipy.linalg import lapack

from tests import oracles
from tests.support import DTYPES, LAYOUTS, check_move, device, each_target, each_tiling, tensor
from tilemove import launch
from tilemove.triton_kernels import triangle

FORMS = [
    {"uplo": uplo, "order": order, "diagonal": diagonal}
    for uplo, order, diagonal in itertools.product("UL", ("column", "row"), (True, False))
]
MODES = ["pack", "unpack", "symmetric"]


def check(mode, batch, n, form, *args, **options):
    name, shape = "trttp", (*batch, n, n)
    if mode != "pack":
        name, form = "tpttr", {**form, "symmetric": mode == "symmetric"}
        shape = (*batch, n * (n + (1 if form.get("diagonal", True) else -1)) // 2)
    ours, oracle = (functools.partial(getattr(module, name), **form) for module in (launch, oracles))
    check_move(ours, oracle, shape, *args, **options)


@each_tiling(triangle)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("batch", "n", "form", "dtype"), [
    ((37,), 27, FORMS[7], torch.float16), ((), 201, FORMS[2], torch.float32), ((2,), 132, FORMS[0], torch.float32),
])
def test_every_tiling(tiling, mode, batch, n, form, dtype):
    check(mode, batch, n, form, dtype)


@each_target(triangle)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", FORMS, ids=lambda form: "-".join(map(str, form.values())))
def test_every_form(tiling, mode, form):
    check(mode, (), 131, form, torch.int64)


@each_target(triangle)
@pytest.mark.parametrize("mode", ["pack", "unpack"])
@pytest.mark.parametrize("uplo", "UL")
def test_lines_longer_than_a_tile(tiling, mode, uplo):
    check(mode, (), 301, {"uplo": uplo, "order": "row"}, torch.int64, out_layout="offset")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(mode, dtype):
    check(mode, (3,), 5, {}, dtype, out_layout=None)


@each_target(triangle)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", LAYOUTS[2:])
def test_layouts_of_batches(tiling, mode, layout):
    check(mode, (2, 2, 3), 6, FORMS[5], layout=layout, out_layout=layout)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("diagonal", [True, False])
def test_smallest_sizes(mode, diagonal):
    for batch, n in itertools.product([(0,), (2,)], range(3)):
        check(mode, batch, n, {"diagonal": diagonal}, out_layout=None)


@pytest.mark.parametrize("uplo", ["U", "L", "l"])
def test_matches_lapack_with_a_leading_dimension(uplo):
    n, lda = 45, 51
    storage = torch.randn(n * lda)
    packed = launch.strttp(storage.to(device()).as_strided((n, n), (1, lda)), uplo)
    want, info = lapack.strttp(storage.as_strided((n, n), (1, lda)).numpy(), uplo=uplo.upper())
    assert info == 0 and numpy.array_equal(packed.cpu().numpy(), want)
    assert numpy.array_equal(launch.stpttr(packed, uplo).cpu().numpy(), lapack.stpttr(n, want, uplo=uplo.upper())[0])


@pytest.mark.parametrize("uplo", "UL")
def test_side_at_which_float_square_roots_fail(uplo):
    n = 4608
    a = torch.arange(n * n, dtype=torch.int32).view(n, n)
    rows, columns = torch.triu_indices(n, n) if uplo == "U" else torch.tril_indices(n, n)
    packed = launch.trttp(a.to(device()), uplo, order="row")
    assert torch.equal(packed.cpu(), a[rows, columns])
    assert torch.equal(launch.tpttr(packed, uplo, order="row").cpu(), a.triu() if uplo == "U" else a.tril())


@pytest.mark.parametrize(("name", "shape", "options", "error", "message"), [
    ("trttp", (3,), {}, ValueError, r"a must be square.*\(3,\)"),
    ("trttp", (2, 3), {}, ValueError, "a must be square"),
    ("trttp", (2, 2), {"uplo": "upper"}, ValueError, "uplo must be one of .* got 'upper'"),
    ("trttp", (2, 2), {"order": "C"}, ValueError, "order must be one of"),
    ("trttp", (2, 2), {"uplo": 1}, TypeError, "uplo must be a string"),
    ("trttp", (2, 2), {"diagonal": "no"}, TypeError, "diagonal must be True or False"),
    ("tpttr", (), {}, ValueError, "0-d"),
    ("tpttr", (4,), {}, ValueError, "length 4, which fits no triangle; the nearest that do are 3 and 6"),
])
def test_refusals(name, shape, options, error, message):
    with pytest.raises(error, match=message):
        getattr(launch, name)(tensor(0.0).expand(shape), **options)
