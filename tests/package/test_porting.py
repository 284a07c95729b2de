"""docs/porting.md: the calls in its last table, as they are written there, beside the real peers."""

import doctest
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.support import LONG, assert_same_bits
from tilemove import launch

PAGE = (Path(__file__).parents[2] / "docs/porting.md").read_text()
TABLE = [line.split(" | ") for line in PAGE.partition("## From FBGEMM")[2].splitlines() if line.startswith("| ")][1:]
# The peers run on the CPU.
pytestmark = pytest.mark.parametrize("path", ["torch"], indirect=True)
# What picks each row that a test holds.
FBGEMM = "jagged_to_padded_dense", "dense_to_jagged", "offsets_range"
MASKS = "`_unpad_input", "`_pad_input", "holes"
OTHERS = UPDATE, COPY_BLOCKS, SWIN, FASTSPEECH = "`update`", "copy_blocks", "Swin", "FastSpeech"


def evaluated(row, column, **names):
    """The value of each piece of code in one cell."""
    (cells,) = [cells for cells in TABLE if row in cells[0]]
    return [eval(code, dict(names)) for code in re.findall("`(.*?)`", cells[column])]


def ours(row, **names):
    return evaluated(row, 1, **vars(launch), **names)


def internals(module):
    return pytest.importorskip(f"transformers.{module}")


def test_the_worked_examples():
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(PAGE.replace("```", ""), {}, "", "", 0))
    assert result.attempted and not result.failed


def test_no_row_is_left_out():
    assert len(TABLE) == len((*FBGEMM, *MASKS, *OTHERS))


@LONG
@pytest.mark.parametrize("row", FBGEMM)
@pytest.mark.parametrize("longest", [3, 9], ids=["cut", "padded"])
def test_fbgemm(row, longest):
    if not torch.__version__.startswith("2.13."):
        pytest.skip("FBGEMM 1.8 loads only under torch 2.13")
    pytest.importorskip("fbgemm_gpu")
    names = {"offsets": torch.tensor([0, 2, 2, 9, 10]), "n": 10, "L": longest, "v": -1.5}
    names |= {"values": torch.randn(10, 5), "dense": torch.randn(4, longest, 5)}
    (want,) = evaluated(row, 0, **{row: getattr(torch.ops.fbgemm, row)}, **names)
    assert_same_bits(*ours(row, **names), want)


@LONG
@pytest.mark.parametrize("side", ["right", "left", None], ids=["right", "left", "holes"])
def test_unpadding_and_padding(side):
    peer, x = internals("modeling_flash_attention_utils"), torch.randn(4, 6, 2, 3)
    mask = torch.arange(6) < torch.tensor([[2], [0], [6], [5]])
    mask = {"right": mask, "left": mask.flip(1), None: mask.roll(3, 1)}[side]
    tokens, indices, cu_seqlens, *_ = peer._unpad_input(x, mask)
    inverse = torch.full((24,), -1).index_copy(0, indices, torch.arange(len(indices)))
    names = {"x": x, "tokens": tokens, "indices": indices, "cu_seqlens": cu_seqlens, "inverse": inverse, "B": 4, "L": 6}
    got = [value for row in (MASKS[:2] if side else MASKS[2:]) for value in ours(row, side=side, **names)]
    for value, want in zip(got, (tokens, peer._pad_input(tokens, indices, 4, 6)), strict=True):
        assert_same_bits(value, want)


@LONG
def test_the_paged_cache():
    allocator = internals("generation.continuous_batching.cache").FullAttentionCacheAllocator
    pool, (key, value), context = torch.randn(32, 2, 3), torch.randn(2, 3, 2, 3), torch.empty(2, 5, 2, 3).unbind()
    want, write_index, read_index = pool.clone(), torch.tensor([10, 11, 16]), torch.tensor([8, 9, 10, 11, 16])
    peer = SimpleNamespace(_kv_token_views=[(want, want[4:])], _copy_view=want.view(4, -1), bytes_per_block=192)

    wanted = allocator.update(peer, key, value, 0, read_index, write_index)
    indexes = {"write_index": write_index, "read_index": read_index}
    ours(UPDATE, views=(pool, pool[4:]), key=key, value=value, context=context, **indexes)
    assert torch.equal(pool, want) and all(map(torch.equal, context, wanted))

    allocator.copy_blocks(peer, [1, 1], [3, 0])
    ours(COPY_BLOCKS, blocks=pool.view(4, -1), src=torch.tensor([1, 1]), dst=torch.tensor([3, 0]))
    assert torch.equal(pool, want)


@LONG
def test_swin_pads_before_it_rolls():
    peer, x = internals("models.swin.modeling_swin"), torch.randn(2, 9, 10, 3)
    layer = SimpleNamespace(window_size=4, shift_size=2)
    padded, _ = peer.SwinLayer.maybe_pad(layer, x, 9, 10)
    assert_same_bits(*ours(SWIN, x=x, w=4, s=2), peer.window_partition(peer.SwinLayer.cyclic_shift(layer, padded), 4))


@LONG
def test_the_length_regulator():
    peer, x = internals("models.fastspeech2_conformer.modeling_fastspeech2_conformer"), torch.randn(3, 4, 2)
    durations = torch.tensor([[1, 0, 3, 2], [0, 0, 0, 0], [2, 1, 0, 0]])
    assert_same_bits(*ours(FASTSPEECH, embeddings=x, durations=durations), peer.length_regulator(x, durations))
    assert ours(FASTSPEECH, embeddings=x, durations=durations * 0)[0].shape == (3, 0, 2)
    assert torch.equal(peer.length_regulator(x, durations * 0), x)
