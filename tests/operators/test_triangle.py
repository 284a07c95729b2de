import itertools

import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.oracles.triangle import call
from tests.strategies import check_anywhere, shapes
from tests.support import (
    DTYPES,
    LAYOUTS,
    check_gradient,
    check_move,
    device,
    each_target,
    each_tiling,
    each_word,
    kernel_names,
    on_ascend,
    on_both_paths,
    second_config,
    tensor,
)
from tilemove import launch

pytestmark = on_both_paths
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
    check_move(*call(name, **form), shape, *args, **options)


@each_tiling
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("batch", "n", "form", "dtype"), [
    ((37,), 27, FORMS[7], torch.float16), ((), 201, FORMS[2], torch.float32), ((2,), 132, FORMS[0], torch.float32),
])
def test_every_tiling(tiling, mode, batch, n, form, dtype):
    check(mode, batch, n, form, dtype)


@each_target
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", FORMS, ids=lambda form: "-".join(map(str, form.values())))
def test_every_form(tiling, mode, form):
    check(mode, (), 131, form, torch.int64)


@each_target
@pytest.mark.parametrize("mode", ["pack", "unpack"])
@pytest.mark.parametrize("uplo", "UL")
def test_lines_longer_than_a_tile(tiling, mode, uplo):
    check(mode, (), 301, {"uplo": uplo, "order": "row"}, torch.int64, out_layout="offset")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(mode, dtype):
    check(mode, (3,), 5, {}, dtype, out_layout=None)


@each_target
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", LAYOUTS[2:])
def test_layouts_of_batches(tiling, mode, layout):
    check(mode, (2, 2, 3), 6, FORMS[5], layout=layout, out_layout=layout)


@each_tiling
@pytest.mark.parametrize("mode", MODES)
def test_a_long_batch_that_is_contiguous_from_matrix_to_matrix(tiling, mode):
    check(mode, (70,), 9, FORMS[5], torch.half, "transposed")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("diagonal", [True, False])
def test_smallest_sizes(mode, diagonal):
    for batch, n in itertools.product([(0,), (2,)], range(3)):
        check(mode, batch, n, {"diagonal": diagonal}, out_layout=None)


@pytest.mark.parametrize("uplo", ["U", "L", "l"])
def test_matches_lapack_with_a_leading_dimension(uplo):
    lapack = pytest.importorskip("scipy.linalg.lapack")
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


@second_config
@each_word
@pytest.mark.parametrize(("mode", "uplo", "diagonal"), [("pack", "U", True), ("unpack", "L", False)])
def test_lines_at_every_offset_within_a_vector(tiling, dtype, mode, uplo, diagonal):
    form = {"uplo": uplo, "order": "row", "diagonal": diagonal}
    check(mode, (), 768 // dtype.itemsize + 1, form, dtype, "offset", "offset")


@each_tiling
@pytest.mark.parametrize(("length", "form"), [
    (132 * 133 // 2, {"uplo": "U"}), (27 * 26 // 2, {"uplo": "U", "order": "row", "diagonal": False}),
])
def test_symmetric_entries_receive_both_mirrors(tiling, length, form):
    check_gradient(*call("tpttr", symmetric=True, **form), (2, length), torch.bfloat16)


def test_an_empty_matrix_keeps_its_shape():
    a = torch.zeros(2, 0, 0).to(device()).requires_grad_()
    launch.trttp(a, diagonal=False).sum().backward()
    assert a.grad.shape == (2, 0, 0)


@given(st.data(), shapes(3, 8), st.integers(0, 12) | st.sampled_from([16, 33, 64, 100]), st.booleans())
def test_random_calls(data, batch, n, packing):
    form = {
        "uplo": data.draw(st.sampled_from("UL")), "order": data.draw(st.sampled_from(["column", "row"])),
        "diagonal": data.draw(st.booleans()),
    }
    if packing:
        check_anywhere(data, *call("trttp", **form), (*batch, n, n))
    else:
        form["symmetric"] = data.draw(st.booleans())
        check_anywhere(data, *call("tpttr", **form), (*batch, n * (n + 1) // 2))


@each_target
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", FORMS[::3] + FORMS[5:6], ids=lambda form: "-".join(map(str, form.values())))
def test_small_and_transposing_triangles(tiling, mode, form):
    for batch, n, dtype in ((19, 27, torch.half), (3, 64, torch.float32), (17, 65, torch.half), (1, 273, torch.int8)):
        check(mode, (batch,), n, form, dtype, out_layout="offset")


@on_ascend
@pytest.mark.parametrize(("mode", "batch", "n", "form", "dtype", "layout", "used", "constants"), [
    ("pack", 1500, 2, FORMS[2], torch.int8, "offset", "small_triangles", {"FORM": "flat"}),
    ("unpack", 7, 47, FORMS[1], torch.int64, "padded", "small_triangles", {"FORM": "flat", "PARTS": 2}),
    ("pack", 300, 3, FORMS[4], torch.int64, "transposed", "small_triangles", {"FORM": "places"}),
    ("symmetric", 300, 3, FORMS[0], torch.half, ([100, 1], 1), "small_triangles", {"FORM": "matrices"}),
    ("symmetric", 2, 131, FORMS[5], torch.half, "contiguous", "square_tiles", {}),
    ("pack", 16, 131, FORMS[1], torch.int8, "contiguous", "transposed_triangles", {}),
], ids=["runs", "pieces", "batch innermost", "far apart", "square tiles", "bytes"])
def test_the_forms_that_rearrange_on_chip(tiling, mode, batch, n, form, dtype, layout, used, constants):
    with launch.explain() as launches:
        check(mode, (batch,), n, form, dtype, layout, "offset")
    assert kernel_names(launches) == [used] and constants.items() <= launches[0].args.items()
