"""`launch.explain`, the logger and `launch.configs`."""

import logging
import threading

import pytest
import torch
import triton

from tests.commands import run
from tests.gpu.processes import new_process, roll
from tests.support import no_new_plans
from tilemove import launch
from tilemove.launch._runtime import backends, winners
from tilemove.triton_kernels.ascend.shuffle import shuffle_kernel
from tilemove.triton_kernels.simt.roll import roll_kernel
from tilemove.triton_kernels.simt.segment_sum import segment_sum_kernel


def tile(rows, columns, **options):
    return triton.Config({"ROWS": rows, "COLUMNS": columns}, **options)


def explained(call, *args):
    with launch.explain() as launches:
        call(*args)
    return launches


def test_an_entry_says_what_ran(gpu):
    (entry,) = launches = explained(launch.roll, torch.zeros(70, 33), 2, 1)
    (launched,) = gpu.launches
    assert (entry.op, entry.kernel, entry.name, entry.origin) == (
        "roll",
        roll_kernel,
        "simt.roll.roll_kernel",
        "default",
    )
    assert entry.grid == (launched.programs,) and entry.config in roll_kernel.configs
    assert entry.config.kwargs.items() <= launched.args.items() and entry.args["column_axes"] == ((33, 2, 1, 1),)
    assert "simt.roll.roll_kernel" in str(launches) and max(map(len, str(launches).splitlines())) <= 120


def test_where_a_config_came_from(gpu):
    gpu.executing = False
    origins = [explained(roll)[0].origin]
    new_process(gpu)
    origins.append(explained(roll)[0].origin)
    with launch.configs(roll_kernel, [tile(4, 256)]):
        origins.append(explained(roll)[0].origin)
    assert origins == ["tuned", "stored", "pinned"] and gpu.timed == 0


def test_it_sees_threads_gradients_compiled_code_and_enable(gpu):
    x = torch.ones(4, 8, requires_grad=True)
    with launch.explain() as launches:
        thread = threading.Thread(target=launch.copy, args=(x.detach(),))
        thread.start()
        thread.join()
        launch.pad(x, (1, 1)).sum().backward()
        torch.compile(launch.trttp, backend="aot_eager")(x.detach()[:, :4])
        with launch.enable(), launch.explain() as inner:
            x.detach().roll(1, 0)
    assert [entry.op for entry in launches] == ["copy", "pad", "pad", "trttp", "roll"] and inner == launches[-1:]
    assert len(launches) == len(gpu.launches)


def test_plain_torch_has_no_kernel():
    with backends.forced(backends.TORCH):
        (entry,) = explained(launch.roll, torch.zeros(3), 1)
    assert (entry.op, entry.kernel, entry.config) == ("roll", None, None)


def test_calls_outside_a_block_keep_their_own_plans(gpu):
    x = torch.zeros(5, 3)
    launch.roll(x, 1)
    launches = explained(launch.roll, x, 1)
    with no_new_plans():
        launch.roll(x, 1)
    assert len(launches) == 1 and len(gpu.launches) == 3


def test_the_logger_tells_of_each_compile_and_tuning_once(gpu, caplog, monkeypatch):
    gpu.executing = False
    monkeypatch.setattr("tilemove.launch._runtime.variants._logged", set())
    with caplog.at_level(logging.INFO, "tilemove"):
        roll()
        roll(301)
    assert [message.split(": ")[-1].split()[0] for message in caplog.messages] == ["compiled"] * 3 + ["won"]
    assert all(
        message.startswith("roll: simt.roll.roll_kernel") and message.endswith(" s") for message in caplog.messages
    )


def test_every_given_config_is_timed_at_any_size_and_the_winner_is_that_lists_alone(gpu, capsys):
    x, given = torch.randn(9, 40), [tile(2, 32), tile(4, 32), tile(8, 32), tile(2, 64), tile(2, 64, num_warps=2)]
    with launch.configs(roll_kernel, given):
        assert torch.equal(launch.roll(x, 3, 1), x.roll(3, 1)) and gpu.timed == 5
        new_process(gpu)
        (entry,) = explained(launch.roll, x[:7], 3, 1)
    assert (entry.config, entry.origin, gpu.timed) == (given[-1], "stored", 0)
    assert gpu.launches[-1].compiled.metadata.num_warps == 2 and "for these given configs" in run(capsys, "winners")[1]
    assert explained(launch.roll, x, 3, 1)[0].origin == "default"
    with launch.configs(roll_kernel, given[:2]):
        launch.roll(x, 3, 1)
    assert gpu.timed == 2 and len(winners.files()) == 2


def test_called_alone_it_lasts_until_none_restores_ours(gpu):
    x, pin = torch.zeros(9, 40), tile(2, 32)
    launch.roll(x, 3, 1)
    launch.configs(roll_kernel, [pin])
    try:
        with launch.configs(roll_kernel, None):
            assert explained(launch.roll, x, 3, 1)[0].config is not pin
        launch.roll(x, 3, 1)
        assert gpu.launches[-1].args["COLUMNS"] == 32
    finally:
        launch.configs(roll_kernel, None)
    assert explained(launch.roll, x, 3, 1)[0].config is not pin


@pytest.mark.loses_configs
def test_a_config_that_does_not_compile_loses_and_is_logged(gpu, caplog):
    x = torch.randn(9, 40)
    with caplog.at_level(logging.INFO, "tilemove"), launch.configs(roll_kernel, [tile(2, 32), tile(3, 32)]):
        assert torch.equal(launch.roll(x, 3, 1), x.roll(3, 1))
    assert "[ROWS=3 COLUMNS=32]: does not compile: ROWS must be a power of two" in caplog.text
    with launch.configs(roll_kernel, [tile(3, 32), tile(2, 33)]), pytest.raises(ValueError, match=r"no config.*power"):
        launch.roll(x, 3, 1)


@pytest.mark.parametrize(("kernel", "configs", "error", "message"), [
    (roll_kernel, [triton.Config({"ROWS": 4})], ValueError, "lacks COLUMNS"),
    (roll_kernel, [triton.Config({"ROWS": 4, "COLUMNS": 4, "WORDS": 2})], ValueError, "sets WORDS"),
    (roll_kernel, [tile(4, 4, pre_hook=print)], ValueError, "pre_hook"),
    (roll_kernel, [], ValueError, "is empty"), (roll_kernel, tile(4, 4), TypeError, "must be a list"),
    (roll_kernel, [{"ROWS": 4}], TypeError, "triton.Config"), (launch.roll, [tile(4, 4)], TypeError, "kernel must be"),
    (shuffle_kernel, [tile(4, 4)], ValueError, "must fit the chip's buffer"),
    (segment_sum_kernel, [tile(4, 4)], ValueError, "order of a sum"),
])
def test_refusals_come_at_once(kernel, configs, error, message):
    with pytest.raises(error, match=message):
        launch.configs(kernel, configs)
