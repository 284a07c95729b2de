"""DTensor, on two real processes."""

import datetime
import itertools
import time

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._pytree import tree_map_only

from tests.oracles import advance_step as decoding
from tests.samples import CALLS, CALLS_WITH_OUT, PROGRAMS, SHARDED, oracles
from tests.support import bound
from tilemove import launch

# A rank that has stopped makes the other fail after the first of these. The second ends any other kind of hang.
SECONDS_FOR_A_COLLECTIVE, SECONDS_IN_ALL = 120, 600


def check_linear(mesh, ours, oracle, shape, local_axes):
    x = torch.randint(-9, 10, shape).float().requires_grad_()
    want = oracle(x)
    (want_gradient,) = torch.autograd.grad(want.square().sum(), x)
    for placement in [Replicate(), *map(Shard, range(len(shape)))]:
        sharded = distribute_tensor(x.detach(), mesh, [placement]).requires_grad_()
        with CommDebugMode() as traffic:
            got = ours(sharded)
            (gradient,) = torch.autograd.grad(got, sharded, 2 * got.detach())
        stays = placement.is_replicate() or placement.dim in local_axes
        assert (traffic.get_total_counts() == 0) == stays, (shape, placement)
        assert got.placements[0].is_shard() == (stays and placement.is_shard())
        assert torch.equal(got.full_tensor(), want) and torch.equal(gradient.full_tensor(), want_gradient)
    summed = ours(DTensor.from_local(x.detach() * (1 + dist.get_rank()), mesh, [Partial()]))
    has_fill = oracle(torch.zeros(shape)).any()  # each rank would add it
    assert summed.placements == (Replicate() if has_fill else Partial(),)
    assert torch.equal(summed.full_tensor(), oracle(3 * x.detach()))


def check_other_placements(mesh):
    """Each kind that is neither a plain shard nor a sum. Every rank holds other values."""
    parts = torch.randint(-9, 10, (2, 6, 6)).float()
    wholes = {
        Partial("max"): parts.amax(0), Partial("min"): parts.amin(0), Partial("product"): parts.prod(0),
        Partial("sum"): parts.sum(0), _StridedShard(0, split_factor=3): parts.view(2, 3, 2, 6)[:, :, 0].transpose(0, 1),
    }
    for placement, whole in wholes.items():
        local = parts[dist.get_rank()]
        x = DTensor.from_local(local if placement.is_partial() else local[::2], mesh, [placement])
        assert torch.equal(x.full_tensor(), whole.reshape(6, 6))
        for ours, oracle in CALLS.values():
            assert torch.equal(ours(x).full_tensor(), oracle(whole.reshape(6, 6))), placement


def check_programs(mesh):
    """Every tensor sharded, index tensors and those that are written too."""
    for (name, program), placement in itertools.product(PROGRAMS.items(), (Shard(0), Replicate())):
        plain = [x.clone() for x in program.inputs(5)]
        sharded = [distribute_tensor(x.clone(), mesh, [placement]) if x.ndim else x for x in plain]
        if placement.is_shard() and program.writes_views:
            continue  # torch gathers a shard to slice it, so that view is a copy
        got = tree_map_only(DTensor, DTensor.full_tensor, (program.ours(*sharded), sharded))
        torch.testing.assert_close(got, (program.oracle(*plain), plain), rtol=0, atol=0, msg=f"{name}, {placement}")


def check_a_cache_sharded_by_heads(mesh):
    caches, new = torch.randn(2, 3, 4, 5, 2), torch.randn(2, 6, 5, 2)
    slots, table, offsets = torch.tensor([8, 9, 10, -1, 1, 2]), torch.tensor([[2], [0]]), torch.tensor([0, 3, 7])
    sharded = [distribute_tensor(cache.clone(), mesh, [Shard(2)]) for cache in caches]
    key, value = (distribute_tensor(new[k], mesh, [placement]) for k, placement in enumerate((Shard(1), Replicate())))
    with CommDebugMode() as traffic:
        launch.scatter_kv_cache(key, value, *sharded, slots)
        got = launch.gather_kv_cache(*sharded, table, offsets, 8)
    oracles.scatter_kv_cache(*new, *caches, slots)
    assert traffic.get_total_counts() == 0 and all(result.placements == (Shard(1),) for result in got)
    want = oracles.gather_kv_cache(*caches, table, offsets, 8)
    assert all(torch.equal(a.full_tensor(), b) for a, b in zip((*sharded, *got), (*caches, *want), strict=True))


def check_joins_of_unlike_placements(mesh):
    x = torch.randint(-9, 10, (5, 3)).float()
    each = [x, DTensor.from_local(x / 2, mesh, [Partial()])]
    each += [distribute_tensor(x, mesh, [placement]) for placement in (Replicate(), Shard(0), Shard(1))]
    for pair, name in itertools.product(itertools.permutations(each, 2), ("cat", "stack")):
        assert torch.equal(getattr(launch, name)(pair, -1).full_tensor(), getattr(torch, name)([x, x], -1))
    with pytest.raises(ValueError, match=r"tensors\[1\] has shape \(6, 3\)"):  # one rank's shards would agree
        launch.cat([each[3], distribute_tensor(torch.zeros(6, 3), mesh, [Shard(0)])], 1)


def check_the_rest(mesh):
    feeds, counts = (distribute_tensor(torch.tensor(t), mesh, [Shard(0)]) for t in (range(5), [2, 0, 1, 3, 1]))
    assert launch.feeds_repeat(feeds, counts, 8).full_tensor().tolist() == [0, 0, 2, 3, 3, 3, 4, 0]

    table, ids = torch.randint(99, (8, 6)).float(), torch.tensor([1, 7, 3, 4, 0, 6])
    windows = bound(launch.window_partition, oracles.window_partition, 2, 1)
    for (ours, oracle), picks in [*((call, ids) for call in CALLS_WITH_OUT.values()), (windows, ids.view(1, 2, 3))]:
        sharded = distribute_tensor(picks, mesh, [Replicate()]), distribute_tensor(table, mesh, [Shard(0)])
        assert torch.equal(ours(torch.nn.functional.embedding(*sharded)).full_tensor(), oracle(table[picks]))

    x = torch.randn(5, 4)
    compiled = torch.compile(lambda x: launch.roll(x, 1, 1) * 2, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(distribute_tensor(x, mesh, [Shard(0)])).full_tensor(), x.roll(1, 1) * 2)
    out = distribute_tensor(torch.zeros(5, 4), mesh, [Shard(1)])
    assert torch.equal(launch.roll(distribute_tensor(x, mesh, [Shard(0)]), 1, 1, out=out).full_tensor(), x.roll(1, 1))

    for placement in (Shard(0), Replicate()):
        tensors = decoding.values(5, 3)
        want = oracles.advance_step(tensors, 5, 3, 4)
        sharded = {name: distribute_tensor(value, mesh, [placement]) for name, value in tensors.items()}
        versions = {name: value._version for name, value in sharded.items()}
        launch.advance_step(**sharded, num_seqs=5, num_queries=3, block_size=4)
        assert {name for name, value in sharded.items() if value._version > versions[name]} == set(decoding.STATE)
        assert {name: sharded[name].full_tensor().tolist() for name in decoding.STATE} == want


def rank_main(rank, folder):
    timeout = datetime.timedelta(seconds=SECONDS_FOR_A_COLLECTIVE)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, world_size=2, rank=rank)
    torch.manual_seed(0)
    mesh = init_device_mesh("cpu", (2,))
    for case in SHARDED.values():
        check_linear(mesh, *case)
    check_other_placements(mesh)
    check_programs(mesh)
    check_a_cache_sharded_by_heads(mesh)
    check_joins_of_unlike_placements(mesh)
    check_the_rest(mesh)
    (folder / f"done-{rank}").touch()
    dist.destroy_process_group()


@pytest.mark.skipif(torch.__version__ < "2.8", reason="gloo hangs in the build of torch 2.7 that CI uses")
def test_two_gloo_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    ranks = torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2, join=False, daemon=True)
    deadline = time.monotonic() + SECONDS_IN_ALL
    try:
        while not ranks.join(timeout=1):
            assert time.monotonic() < deadline, f"the ranks have not ended after {SECONDS_IN_ALL} s"
    finally:
        for process in ranks.processes:
            process.kill()
            process.join(10)
    assert len(list(tmp_path.glob("done-*"))) == 2
