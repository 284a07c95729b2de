"""Programs that users exported with an earlier release must keep loading and running.

Never rewrite a sample. To add one, write its module here and run `python -m tests.pytorch.test_saved_programs NAME`.
"""

import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch.export.passes import move_to_device_pass

from tests.oracles import advance_step as decoding
from tests.oracles.feeds_repeat import repeated_members
from tests.oracles.roll_forms import filled, rolled
from tests.samples import oracles
from tests.support import device, on_both_paths
from tilemove import launch

FORMATS = Path(__file__).parents[1] / "formats"
ops = torch.ops.tilemove


class Version1(torch.nn.Module):
    """Every launcher in each of its modes, and the operators that an exported backward pass holds."""

    def forward(self, x, counts, plain, cann, speculative):
        for tensors, options in ((plain, {}), (cann, {"cann_cores": 2}), (speculative, {"check": True})):
            launch.advance_step(**tensors, num_seqs=3, num_queries=3, block_size=4, **options)
        return (
            launch.roll(x, (1, -2), (0, 2)), launch.roll(x, 7),
            launch.slice_v3(x, (1, 0, 2), (-1, 3, -1)), launch.strided_slice(x, [-1], [-9], [2], [-2]),
            launch.feeds_repeat(x, counts, 20), launch.feeds_repeat(x, counts),
            launch.trttp(x, "L", order="row", diagonal=False), launch.tpttr(x, symmetric=True),
            ops._strided_slice_backward(x, [12], [1], [12], [2], [2]), ops._feeds_repeat_backward(x, counts),
            ops._tpttr_symmetric_backward(x, "U", "column", True),
        )

    @staticmethod
    def inputs(batch):
        x, counts = torch.randint(-9, 10, (batch, 6, 6)).float(), torch.tensor([2, 0, 1] + [0] * (batch - 3))
        return x, counts, decoding.values(3), decoding.values(3), decoding.values(3, drafts=2)

    @staticmethod
    def expected(x, counts, plain, cann, speculative):
        """The results, and then the three states."""
        embedded = torch.stack([torch.zeros_like(x), x], -1).flatten(-2)
        summed = torch.stack([run.sum(0) for run in x[:counts.sum()].split(counts.tolist())])
        results = (
            x.roll((1, -2), (0, 2)), x.roll(7), x[1:, :3, 2:], x.flip(2)[..., ::2],
            oracles.feeds_repeat(x, counts, 20), x.repeat_interleave(counts, 0),
            oracles.trttp(x, "L", "row", False), oracles.tpttr(x, symmetric=True),
            embedded, summed, oracles.trttp(x + x.mT.triu(1)),
        )
        steps = (plain, None), (cann, 2), (speculative, None)
        return results, [oracles.advance_step(tensors, 3, 3, 4, cores) for tensors, cores in steps]


class Version2(torch.nn.Module):
    """The operators that take indices, offsets, fills and windows, and the twins that a decomposed program holds."""

    def forward(self, x, index, step):
        offsets, table, cache = index.new_tensor([0, 1, 3]), index.new_tensor([[1, 0], [0, 1]]), x[:2, :2].clone()
        launch.advance_step(**step, num_seqs=3, num_queries=3, block_size=4)
        rows, copies = x[:3].clone(), (x[:3] * 1, cache * 1, step["seq_lens"] * 1)
        launch.scatter_rows(rows, index[:3], x[:3])
        launch.scatter_kv_cache(x[:, 0], None, cache, None, index[:3])
        windows = launch.window_partition(x[..., None], 4, 1)
        return (
            rows, cache, *ops._scatter_rows_copy(copies[0], index[:3], x[:3], False),
            *ops._scatter_kv_cache_copy(x[:, 0], None, copies[1], None, index[:3], False),
            ops._advance_step_copy(*ordered(step), 3, 3, 4, None, None, None, False)[2] - copies[2],
            launch.gather_rows(x, index), ops._gather_rows_backward(x, index, 3),
            launch.gather_kv_cache(cache, None, table, offsets, 4)[0], launch.ragged_range(offsets, 4),
            launch.slot_mapping(table, offsets, offsets, 2), launch.jagged_to_padded(x, offsets, 2, fill=-1.5),
            launch.padded_to_jagged(x[:2], offsets, 4, side="left"), launch.roll(x, (1, -2), (0, 2), fill=7),
            launch.roll(x, index, 1, offsets=offsets), launch.feeds_repeat(x, x[..., 0].long() % 2, 5),
            windows, launch.window_merge(windows, (6, 6), 4, 1),
        )

    @staticmethod
    def inputs(batch):
        x, index = torch.randint(-9, 10, (batch, 6, 6)).float(), torch.tensor([2, -1, 0] + [2] * (batch - 3))
        return x, index, decoding.values(3)

    @staticmethod
    def expected(x, index, step):
        offsets, table, cache, rows = [0, 1, 3], [[1, 0], [0, 1]], x[:2, :2].clone(), x[:3].clone()
        oracles.scatter_rows(rows, index[:3], x)
        oracles.scatter_kv_cache(x[:, 0], None, cache, None, index[:3])
        results = (
            rows, cache, rows, cache, torch.ones(3), oracles.gather_rows(x, index),
            torch.stack([x[index == row].sum(0) for row in range(3)]),
            oracles.gather_kv_cache(cache, None, table, offsets, 4)[0], torch.tensor([0, 0, 1, 0]),
            torch.tensor(oracles.slot_mapping(table, offsets, offsets, 2)),
            oracles.jagged_to_padded(x, offsets, 2, -1.5),
            oracles.padded_to_jagged(x[:2], offsets, 4, "left"), filled(x, (1, -2), (0, 2), 7),
            rolled(x, index.tolist(), 1, None, offsets), repeated_members(x, x[..., 0].long() % 2, 5),
            oracles.window_partition(x[..., None], 4, 1), x[..., None],
        )
        return results, [oracles.advance_step(step, 3, 3, 4)]


class Version3(torch.nn.Module):
    """What Inductor makes of a write to views, with each kind of word in a `call`."""

    def forward(self, x, index, step):
        pool, state = x[:2].clone(), ordered(step)
        rows = [index[:3], x[:3, :2, 0].contiguous().view(torch.int64)[:, 0]]  # two floats each
        call, geometry = "scatter_rows view:0:int64:1 tensor tensor None", [36, 6, 1, 36 * 4, 18, 1]
        (copy,) = ops._write_views_copy(call, pool, [], rows, geometry)
        ops._write_views(
            "advance_step root:0 tensor root:1 root:2 root:3 tensor integer integer integer None None None False",
            [state[0], *state[2:5]], [state[1], state[5]], [3, 3, 4],
        )
        return pool, copy

    inputs = staticmethod(Version2.inputs)

    @staticmethod
    def expected(x, index, step):
        copy = x[:2].clone()
        oracles.scatter_rows(copy[1].view(18, 2), index[:3], x[:3, :2, 0])
        return (x[:2], copy), [oracles.advance_step(step, 3, 3, 4)]


class Version4(torch.nn.Module):
    """Copies, joins and pads, and the moves between caches and tables, with their twins."""

    def forward(self, x, index):
        offsets, rows = index.new_tensor([0, 1, 3]), index.new_tensor([2, 0])
        cache, table = x[:3].clone(), x[:3].clone()
        twins = (
            *ops._copy_rows_copy(cache * 1, None, index[:3], x, None, None, False),
            *ops._scatter_segments_copy(table * 1, offsets, x[3, :3], rows, rows, None, False),
        )
        launch.copy_rows(cache, index[:3], x, None)
        launch.scatter_segments(table, offsets, x[3, :3], rows=rows, starts=rows)
        return (
            launch.copy(x.mT), launch.copy(x[None], memory_format=torch.channels_last), launch.cat([x, x.mT], 1),
            launch.stack([x, x.mT], -1), *launch.split(x, [1, 5], 2), launch.pad(x, (2, -1), fill=1.5),
            launch.gather_segments(x, offsets, 3, rows=rows, starts=rows), cache, table, *twins,
        )

    @staticmethod
    def inputs(batch):
        return Version2.inputs(batch)[:2]

    @staticmethod
    def expected(x, index):
        partners, cache, table = ([2, 0, 0], [2, 0, 1]), torch.stack([x[2], x[1], x[0]]), x[:3].clone()
        table[partners] = x[3, :3]
        results = (
            x.mT, x[None], torch.cat([x, x.mT], 1), torch.stack([x, x.mT], -1), x[..., :1], x[..., 1:],
            torch.nn.functional.pad(x, (2, -1), value=1.5), x[partners], cache, table, cache, table,
        )
        return results, []


def ordered(step):
    return [step[parameter.name] for parameter in ops.advance_step.default._schema.arguments[:6]]


PROGRAMS = {"export-v1": Version1, "export-v2": Version2, "export-v3": Version3, "export-v4": Version4}


def save(name):
    module, shapes = PROGRAMS[name](), torch.export.ShapesCollection()
    inputs = module.inputs(4)
    shapes[inputs[0]] = shapes[inputs[1]] = {0: torch.export.Dim("batch", min=4, max=64)}
    program = torch.export.export(module, inputs, dynamic_shapes=shapes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds local paths
    torch.export.save(program, FORMATS / f"{name}.pt2")


@on_both_paths
@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch 2.7 cannot open the archives that later releases save")
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("batch", [4, 7])
def test_a_saved_program_loads_and_runs(name, batch):
    inputs = PROGRAMS[name].inputs(batch)
    results, states = PROGRAMS[name].expected(*inputs)
    inputs = torch.utils._pytree.tree_map(lambda tensor: tensor.to(device()), inputs)
    program = move_to_device_pass(torch.export.load(FORMATS / f"{name}.pt2"), device())  # it holds CPU constants
    got = program.module()(*inputs)
    assert [result.tolist() for result in got] == [result.tolist() for result in results]
    assert [{key: tensors[key].tolist() for key in decoding.STATE} for tensors in inputs[2:]] == states


def test_the_samples_hold_operators_and_no_paths():
    saved = b""
    for name in PROGRAMS:
        with zipfile.ZipFile(FORMATS / f"{name}.pt2") as archive:
            saved += b"".join(map(archive.read, archive.namelist()))
    names = [name.replace("::", ".") for name in torch._C._dispatch_get_all_op_names() if "tilemove::" in name]
    assert len(names) > 20 and [name for name in names if f"{name}.".encode() not in saved] == []
    assert b"stack_trace" not in saved and b".py" not in saved


if __name__ == "__main__":
    save(sys.argv[1])
