import pytest
import torch
from torch.autograd import forward_ad

from tests.oracles import advance_step as decoding
from tests.samples import CALLS_WITH_OUT, each_call, each_call_with_out, oracles
from tests.support import device, on_both_paths, tensor, whole_numbers
from tilemove import launch
from tilemove.launch._runtime import backends

pytestmark = on_both_paths


@each_call
def test_second_order(ours, oracle):
    x = whole_numbers(6, 6)
    if not backends.for_device(x.device).is_ascend:
        x = x.double()
    options = {"fast_mode": True, "eps": 0.5}  # the operators are linear, so a large step is exact
    assert torch.autograd.gradcheck(ours, x.requires_grad_(), check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(ours, x, **options)


@each_call
def test_func_grad_and_hessian_vector_product(ours, oracle):
    x, direction = whole_numbers(6, 6), whole_numbers(6, 6)

    def derivatives(function):
        return torch.func.jvp(torch.func.grad(lambda x: function(x).pow(3).sum()), (x,), (direction,))

    assert all(map(torch.equal, derivatives(ours), derivatives(oracle)))


@each_call
@pytest.mark.parametrize("dim", [0, 2])
def test_vmap_and_per_sample_gradients(ours, oracle, dim):
    x = whole_numbers(3, 6, 6).movedim(0, dim)
    assert torch.equal(torch.vmap(ours, dim)(x), torch.stack([oracle(member) for member in x.unbind(dim)]))

    def gradient(function):
        return torch.func.grad(lambda x: function(x).square().sum())

    assert torch.equal(torch.vmap(gradient(ours), dim)(x), torch.stack([gradient(oracle)(m) for m in x.unbind(dim)]))


@pytest.mark.parametrize("shared", [True, False])
def test_vmap_over_counts(shared):
    feeds, counts = whole_numbers(2, 3, 4), [[1, 0, 2], [0, 4, 1]]
    got = torch.vmap(lambda f, c: launch.feeds_repeat(f, c, 6), (None if shared else 0, 0))(
        feeds[0] if shared else feeds, tensor(counts)
    )
    want = [oracles.feeds_repeat(feeds[0 if shared else k], counts[k], 6) for k in (0, 1)]
    assert torch.equal(got, torch.stack(want))


def test_vmap_does_not_take_the_batch_for_a_matrix_axis():
    with pytest.raises(ValueError, match="square"):
        torch.vmap(launch.trttp)(whole_numbers(3, 3))


def test_vmap_of_advance_step():
    members = [decoding.values(4, 3) for _ in range(2)]
    batch = {name: torch.stack([member[name] for member in members]).to(device()) for name in members[0]}

    def step(tensors):
        launch.advance_step(**tensors, num_seqs=4, num_queries=3, block_size=4)
        return tensors["seq_lens"]

    torch.vmap(step)(batch)
    for k, member in enumerate(members):
        assert {name: batch[name][k].tolist() for name in decoding.STATE} == oracles.advance_step(member, 4, 3, 4)


@each_call_with_out
def test_out_is_refused_when_a_gradient_is_needed(ours, oracle):
    x = whole_numbers(6, 6)
    out = torch.zeros_like(oracle(x))
    for error in (RuntimeError, ValueError):
        with pytest.raises(error, match="the input requires grad"):
            ours(x.clone().requires_grad_(), out=out)
    with pytest.raises(RuntimeError, match="out requires grad"):
        ours(x, out=out.clone().requires_grad_())
    assert not out.any()
    with torch.no_grad():
        assert torch.equal(ours(torch.nn.Parameter(x), out=out), oracle(x))


@each_call_with_out
def test_writing_out_invalidates_a_saved_tensor(ours, oracle):
    x = whole_numbers(6, 6)
    out = torch.zeros_like(oracle(x))
    product = torch.ones_like(out, requires_grad=True) * out
    ours(x, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_advance_step_bumps_only_the_versions_of_its_state():
    fences = decoding.fenced(decoding.values(3))
    before = {name: fence.tensor._version for name, fence in fences.items()}
    decoding.step(fences)
    assert {name for name, fence in fences.items() if fence.tensor._version > before[name]} == set(decoding.STATE)


def test_counts_changed_before_the_backward_pass_are_noticed():
    counts = tensor([1, 2])
    result = launch.feeds_repeat(whole_numbers(2).requires_grad_(), counts, 3)
    counts += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@each_call
def test_dual_tensors_and_inference_mode(ours, oracle):
    x, tangent = whole_numbers(6, 6), whole_numbers(6, 6)
    with forward_ad.dual_level():
        assert torch.equal(forward_ad.unpack_dual(ours(forward_ad.make_dual(x, tangent))).tangent, oracle(tangent))
    with torch.inference_mode():
        out = {"out": torch.empty_like(oracle(x))} if (ours, oracle) in CALLS_WITH_OUT.values() else {}
        assert torch.equal(ours(x.clone(), **out), oracle(x))


def test_arguments_beyond_int64_with_a_gradient():
    x = whole_numbers(7).requires_grad_()
    assert torch.equal(launch.roll(x, 10**30), x.roll(10**30 % 7))
    assert torch.equal(launch.strided_slice(x, 10**30, -(10**30), 0, -2), x.flip(0)[::2])
