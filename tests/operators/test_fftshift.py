import pytest
import torch

from tests.oracles.fftshift import call, fftshift, ifftshift
from tests.support import LAYOUTS, check_move, on_both_paths, tensor
from tilemove import launch

pytestmark = on_both_paths
each_direction = pytest.mark.parametrize("name", ["fftshift", "ifftshift"])


def test_worked_example():
    x = tensor([0, 1, 2, 3, 4])
    assert launch.fftshift(x).tolist() == [3, 4, 0, 1, 2] and launch.ifftshift(x).tolist() == [2, 3, 4, 0, 1]


@each_direction
@pytest.mark.parametrize("dim", [None, 1, (-1, 0), (2, 2), [0, -3, 1]])
def test_odd_and_even_axes_and_one_named_twice(name, dim):
    check_move(*call(name, dim), (5, 4, 7), torch.complex64, out_layout=None)


@each_direction
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(name, layout):
    check_move(*call(name, (1, 2)), (2, 5, 3), layout=layout, out_layout=layout)


@each_direction
@pytest.mark.parametrize("shape", [(0,), (3, 0), (1, 1)])
def test_empty_and_single(name, shape):
    check_move(*call(name), shape, out_layout=None)


@pytest.mark.parametrize(("name", "inverse"), [("fftshift", ifftshift), ("ifftshift", fftshift)])
def test_each_is_the_others_gradient(name, inverse):
    x, grad = tensor([0.0] * 5).requires_grad_(), tensor([1.0, 2.0, 3.0, 4.0, 5.0])
    getattr(launch, name)(x).backward(grad)
    assert torch.equal(x.grad, inverse(grad))


@each_direction
@pytest.mark.parametrize(("shape", "dim", "error", "message"), [
    ((), None, ValueError, "0-d"),
    ((3,), (), ValueError, "dim is empty"),
    ((3,), 1, IndexError, "dim holds 1"),
    ((0,), -2, IndexError, "dim holds -2"),
    ((3,), 0.0, TypeError, "dim must be an integer"),
])
def test_refusals(name, shape, dim, error, message):
    with pytest.raises(error, match=message):
        getattr(launch, name)(tensor(1.0).expand(shape), dim)
