"""A compiled write changes what an eager one does, and copies no cache where torch gives a way not to."""

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from tests.oracles import advance_step as decoding
from tests.oracles.copy_rows import paged_views
from tests.samples import oracles
from tests.support import LONG, assert_same_bits, device, tensor
from tilemove import launch
from tilemove.launch._torch import listeners

pytestmark = pytest.mark.parametrize("path", ["torch"], indirect=True)
FP8 = torch.float8_e4m3fn
LAYERS, BLOCKS, ROW = 3, 64, (4, 2, 8)
CACHE_BYTES = BLOCKS * 4 * 2 * 8
each_backend = pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=LONG)])


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()
    with torch._functorch.config.patch(enable_autograd_cache=False), torch._inductor.config.patch(fx_graph_cache=False):
        yield


def random_bytes(*shape):
    return torch.randint(100, shape, dtype=torch.uint8).to(device())


def token(dtype=torch.uint8):
    key, value = random_bytes(2, 1, 2, 8).view(dtype)
    return key.clone(), value.clone(), torch.randint(BLOCKS * 4, (1,)).to(device())


def allocations(call):
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    return [event.nbytes() for event in profile.kineto_results.events() if event.name() == "[memory]"]


def retyped(pool, layer, dtype):
    """As vLLM makes a layer's caches from raw bytes."""
    return pool[layer].flatten().view(dtype).view(2, BLOCKS, 4, 2, -1).unbind()


def interleaved(pool, layer):
    return pool[layer].view(BLOCKS, 2, *ROW).unbind(1)


# What is passed in for a layer, how the compiled function makes the two caches of that, and their dtype.
HOLDINGS = {
    "two views passed in": (lambda pool, k: pool[k].unbind(), lambda k, v: (k, v), torch.uint8),
    "retyped views passed in": (lambda pool, k: retyped(pool, k, FP8), lambda k, v: (k, v), FP8),
    "a layer split inside": (lambda pool, k: [pool[k]], lambda layer: layer.unbind(), torch.uint8),
    "a pool retyped inside": (lambda pool, k: [pool], lambda pool: retyped(pool, 1, torch.half), torch.half),
    "interleaved and detached": (
        lambda pool, k: [pool[k].view(BLOCKS, 2, *ROW)], lambda layer: layer.detach().view(FP8).unbind(1), FP8,
    ),
}


def check_layers(holding, compile_function, in_place, ours=launch.scatter_kv_cache):
    passed, caches, dtype = holding

    def step(scatter, key, value, slots, *buffers):
        scatter(key, value, *caches(*buffers), slots)

    compiled = compile_function(lambda *args: step(ours, *args))
    pool = random_bytes(LAYERS, 2, BLOCKS, *ROW)
    want = pool.clone()
    for layer in (1, 0, 2):
        new = token(dtype)
        step(oracles.scatter_kv_cache, *new, *passed(want, layer))
        compiled(*new, *passed(pool, layer))
        assert torch.equal(pool, want)
    if in_place:
        assert max(allocations(lambda: compiled(*new, *passed(pool, 2)))) < CACHE_BYTES // 4


@pytest.mark.filterwarnings("error:a traced")
@pytest.mark.parametrize("holding", HOLDINGS.values(), ids=HOLDINGS)
@pytest.mark.parametrize("mode", ["static", pytest.param("dynamic", marks=LONG), pytest.param("v1", marks=LONG)])
def test_inductor_copies_no_cache(holding, mode):
    """vLLM compiles in inference mode, and with the first version of torch's rule."""
    with torch.inference_mode(mode == "v1"), torch._inductor.config.patch(enable_auto_functionalized_v2=mode != "v1"):
        check_layers(holding, torch.compile(fullgraph=True, dynamic=mode == "dynamic"), in_place=True)


@pytest.mark.parametrize("options", [
    {"backend": "aot_eager"}, pytest.param({"dynamic": True}, marks=LONG), pytest.param({}, marks=LONG),
], ids=str)
@pytest.mark.filterwarnings("ignore:a traced")
def test_interleaved_views_that_are_passed_in_reach_their_own_layer(options):
    """With `index_put_`, every layer's token goes to the layer that was traced."""
    holding = interleaved, lambda k, v: (k, v), torch.uint8
    with torch._functorch.config.patch(enable_autograd_cache=True), torch._inductor.config.patch(fx_graph_cache=True):
        check_layers(holding, torch.compile(fullgraph=True, **options), in_place="backend" not in options)


SCATTERS = {
    "launcher": launch.scatter_kv_cache,
    "torch.ops": lambda *args: torch.ops.tilemove.scatter_kv_cache(*args, None),
    "an overload": lambda *args: torch.ops.tilemove.scatter_kv_cache.default(*args, check=None),
}


@each_backend
@pytest.mark.parametrize("route", ["torch.ops", "an overload"])
@pytest.mark.filterwarnings("ignore:a traced")
def test_interleaved_views_reach_their_own_layer_through_torch_ops(route, backend):
    holding = interleaved, lambda k, v: (k, v), torch.uint8
    check_layers(holding, torch.compile(backend=backend, fullgraph=True), in_place=False, ours=SCATTERS[route])


@pytest.mark.skipif(torch.__version__ < "2.8", reason="torch 2.7 cannot drop guards")
@each_backend
@pytest.mark.parametrize("route", ["launcher", "torch.ops"])
@pytest.mark.filterwarnings("ignore:a traced")
def test_with_every_guard_dropped_another_layers_interleaved_views_are_refused(route, backend):
    def without_guards(function):
        compiler = torch._dynamo.lookup_backend(backend)
        return torch._dynamo.optimize(compiler, guard_filter_fn=lambda guards: [False] * len(guards))(function)

    compiled = without_guards(lambda *args: SCATTERS[route](*args))
    pool = random_bytes(LAYERS, 2, BLOCKS, *ROW)
    want = pool.clone()
    for _ in range(2):
        key, value, slots = token()
        compiled(key, value, *interleaved(pool, 1), slots)
        oracles.scatter_kv_cache(key, value, *interleaved(want, 1), slots)
    with pytest.raises(ValueError, match="split it inside the compiled function"):
        compiled(*token()[:2], *interleaved(pool, 0), slots)
    assert torch.equal(pool, want)
    check_layers(HOLDINGS["interleaved and detached"], without_guards, in_place=False)  # as the refusal advises


def test_an_out_that_interleaves_with_its_input_reaches_its_own_layer():
    compiled = torch.compile(lambda x, out: launch.roll(x, 1, out=out), backend="aot_eager", fullgraph=True)
    pool = random_bytes(LAYERS, 5, 2)
    for layer in pool:
        compiled(layer[:, 0], layer[:, 1])
    assert torch.equal(pool[..., 1], pool[..., 0].roll(1, 1))


def traced_by(graphs):
    return torch.compile(backend=aot_autograd(fw_compiler=lambda g, inputs: graphs.append(g) or g), fullgraph=True)


@pytest.mark.parametrize("name", HOLDINGS)
def test_another_backend_gets_torchs_rule_or_a_warning(name, recwarn):
    graphs = []
    check_layers(HOLDINGS[name], traced_by(graphs), in_place=False)
    whole = len(HOLDINGS[name][0](torch.empty(LAYERS, 2, BLOCKS, *ROW, dtype=torch.uint8), 0)[0]) == LAYERS
    assert ("auto_functionalized_v2" in graphs[0].code) == whole
    assert any("copies each tensor" in str(warning.message) for warning in recwarn) != whole


@pytest.mark.filterwarnings("error:a traced")
def test_another_backend_gets_whole_caches_under_their_operators_name():
    graphs, caches, new = [], [random_bytes(BLOCKS, *ROW) for _ in "kv"], token()
    want = [cache.clone() for cache in caches]
    traced_by(graphs)(launch.scatter_kv_cache)(*new[:2], *caches, new[2])
    oracles.scatter_kv_cache(*new[:2], *want, new[2])
    assert "auto_functionalized_v2(torch.ops.tilemove.scatter_kv_cache.default" in graphs[0].code
    assert all(map(torch.equal, caches, want))


def forked_and_retyped(scatter, cache, index, rows):
    forked = cache.clone()
    scatter(forked.view(FP8), index, rows.view(FP8))
    return forked


def retyped_and_forked(scatter, cache, index, rows):
    forked = cache.view(FP8).clone()
    scatter(forked, index, rows.view(FP8))
    return forked.view(torch.uint8) + cache


def old_values_read_later(scatter, cache, index, rows):
    old = cache.clone().view(torch.int16)
    scatter(cache[1:], index, rows)
    return old + cache.view(torch.int16)


def a_copy_of_the_new_values(scatter, cache, index, rows):
    scatter(cache, index, rows)
    return cache.clone()


def forked_between_writes(scatter, cache, index, rows):
    scatter(cache[1:], index, rows)
    forked = cache.clone()
    scatter(forked[2:].view(FP8), index, rows.view(FP8))
    scatter(cache.view(FP8), index + 1, rows.view(FP8))
    return forked * 2


def a_transposed_temporary(scatter, cache, index, rows):
    temporary = cache.mT * 2
    scatter(temporary.mT[1:].view(FP8), index, rows.view(FP8))
    return temporary.contiguous()


def beside_torchs_own_writes(scatter, cache, index, rows):
    cache[index + 2] = rows + 1
    forked = cache.clone()
    scatter(forked, index, rows)
    forked[1:3] += 1
    scatter(forked[1:], index, rows)
    return forked


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
@pytest.mark.parametrize("program", [
    forked_and_retyped, *(pytest.param(program, marks=LONG) for program in (
        retyped_and_forked, old_values_read_later, a_copy_of_the_new_values, forked_between_writes,
        a_transposed_temporary, beside_torchs_own_writes,
    )),
])
@pytest.mark.filterwarnings("ignore:a traced")
def test_copies_that_the_program_makes_stay_copies(program, backend):
    compiled = torch.compile(lambda *args: program(launch.scatter_rows, *args), backend=backend, fullgraph=True)
    for start in (2, 0):
        pool, index, rows = random_bytes(12, 4), tensor([3, 0]), random_bytes(2, 4)
        want = pool.clone()
        got = compiled(pool[start:start + 8], index, rows)
        assert_same_bits(got, program(oracles.scatter_rows, want[start:start + 8], index, rows))
        got.zero_()
        assert torch.equal(pool, want)


def test_a_whole_models_writes_and_reads_copy_nothing_and_may_return_the_pool():
    def step(operators, pool, key, value, slots, table, offsets):
        read = []
        for layer in range(LAYERS):
            operators.scatter_kv_cache(key, value, *retyped(pool, layer, torch.half), slots)
            read.append(operators.gather_kv_cache(*retyped(pool, layer, torch.half), table, offsets, 4))
        return pool, *(part for pair in read for part in pair)

    pool = random_bytes(LAYERS, 2, BLOCKS, *ROW)
    key, value, _ = token(torch.half)
    others, want = (key, value, tensor([9]), tensor([[2]]), tensor([0, 4])), pool.clone()
    compiled = torch.compile(lambda *args: step(launch, *args), fullgraph=True)
    for got, expected in zip(compiled(pool, *others), step(oracles, want, *others), strict=True):
        assert_same_bits(got, expected)
    assert max(allocations(lambda: compiled(pool, *others))) < CACHE_BYTES // 4


@pytest.mark.parametrize("backend", ["inductor", "aot_eager"])
def test_rows_of_one_state_whose_length_changes(backend):
    def step(state, sampled, table):
        launch.advance_step(state[0], sampled, state[1], state[2], state[3], table, len(table), len(table), 4)

    compiled = torch.compile(step, backend=backend, fullgraph=True)
    for requests in (2, 3, 5):
        tensors = decoding.values(requests)
        state = torch.stack([tensors[name] for name in decoding.STATE]).to(device())
        compiled(state, tensors["sampled_token_ids"].to(device()), tensors["block_tables"].to(device()))
        assert state.tolist() == list(oracles.advance_step(tensors, requests, requests, 4).values())


def test_inductor_calls_the_operator_itself_on_tensors_that_are_passed_in(monkeypatch):
    caches, (key, value, slots), seen = random_bytes(2, BLOCKS, *ROW).unbind(), token(), []
    compiled = torch.compile(launch.scatter_kv_cache, fullgraph=True)
    monkeypatch.setattr(listeners, "LISTENERS", [lambda op, args, keywords: seen.append(args[2:4])])
    compiled(key, value, *caches, slots)
    assert [list(map(id, pair)) for pair in seen] == [list(map(id, caches))]


def test_a_root_that_a_compiler_laid_out_otherwise():
    root = torch.arange(6).view(2, 3).to(device())
    transposed = root.mT.contiguous().mT
    for target in (root, transposed):  # the last row, as it was traced
        integers = [3, 1, 3 * 8, 3, 1]
        tensors = [tensor([2]), tensor([9])]
        torch.ops.tilemove._write_views("scatter_rows view:0:int64:1 tensor tensor None", [target], tensors, integers)
        assert target.tolist() == [[0, 1, 2], [3, 4, 9]]


@each_backend
@pytest.mark.filterwarnings("ignore:a traced")
def test_each_layers_caches_are_copied_to_themselves(backend):
    def fork(operators, keys, values, to, read):
        operators.copy_rows((keys, values), to, (keys, values), read)

    compiled = torch.compile(lambda *args: fork(launch, *args), backend=backend, fullgraph=True)
    pool, indexes = random_bytes(LAYERS, 2, BLOCKS, *ROW), (tensor([5, 9]), tensor([1, 1]))
    want = pool.clone()
    for layer in (1, 0, 2):
        compiled(*pool[layer], *indexes)
        fork(oracles, *want[layer], *indexes)
        assert torch.equal(pool, want)
    if backend == "inductor":
        assert max(allocations(lambda: compiled(*pool[2], *indexes)), default=0) < CACHE_BYTES // 4


def write_pair(operators, keys, values, new, slots):
    operators.copy_rows((keys, values), slots, new.unbind(), None)


@each_backend
@pytest.mark.parametrize("made", ["inside", "outside"])
def test_targets_that_overlap_are_written_in_one_buffer(backend, made):
    def step(pool, *others):
        write_pair(launch, *(paged_views(pool) if made == "inside" else pool), *others)

    # Torch 2.7 itself fails on inputs that overlap, if two of the graph's symbolic integers are equal.
    dynamic = False if torch.__version__ < "2.8" else None
    compiled = torch.compile(step, backend=backend, fullgraph=True, dynamic=dynamic)
    for page in (4, 4 if made == "inside" else 5):
        pool, others = random_bytes(20, 3), (random_bytes(2, 2, 3), tensor([9, 0]))
        want = pool.clone()
        write_pair(oracles, *paged_views(want, page), *others)
        compiled(pool if made == "inside" else paged_views(pool, page), *others)
        assert torch.equal(pool, want)


@each_backend
@pytest.mark.filterwarnings("ignore:a traced")
@pytest.mark.parametrize("start", [0, 1], ids=["whole tensors", "parts of buffers"])
def test_a_graph_for_separate_targets_never_loses_a_write_to_ones_that_overlap(backend, start):
    def step(keys, values, new, slots):
        old = keys.clone().view(torch.int8)  # so that Inductor copies too
        write_pair(launch, keys, values, new, slots)
        return old + keys.view(torch.int8)

    compiled, others = torch.compile(step, backend=backend, fullgraph=True), (random_bytes(2, 2, 3), tensor([9, 0]))
    compiled(*(random_bytes(16 + start, 3)[start:] for _ in "kv"), *others)
    pool = random_bytes(20, 3)
    before, want = pool.clone(), pool.clone()
    write_pair(oracles, want[:16], want[4:], *others)
    try:
        compiled(pool[:16], pool[4:], *others)
    except ValueError as error:
        assert "overlap" in str(error) and torch.equal(pool, before)
    else:
        assert torch.equal(pool, want)


def test_functionalized_targets_that_overlap_are_refused_as_views_and_right_as_copies():
    def step(pool):
        write_pair(launch, *paged_views(pool), *others)

    pool, others = random_bytes(20, 3), (random_bytes(2, 2, 3), tensor([9, 0]))
    want = pool.clone()
    with pytest.raises(ValueError, match="target overlaps second_target"):
        torch.func.functionalize(step)(pool)
    assert torch.equal(pool, want)
    torch.func.functionalize(step, remove="mutations_and_views")(pool)
    write_pair(oracles, *paged_views(want), *others)
    assert torch.equal(pool, want)


@pytest.mark.parametrize(("name", "arguments"), [
    ("copy_rows", lambda cache, order: (cache, None, cache.clone(), order)),
    pytest.param("copy_rows", lambda cache, order: (cache[1:], order, cache.clone()[:3], None), marks=LONG),
    pytest.param("scatter_rows", lambda cache, order: (cache, order, cache[:3].clone()), marks=LONG),
], ids=["copy_rows", "views", "scatter_rows"])
def test_a_source_that_is_a_clone_of_the_target_stays_one(name, arguments):
    """Inductor drops clones. Unchecked, only a race would show the overlap."""
    cache, order = random_bytes(4, 3), tensor([1, 2, 0])
    want, ours = cache.clone(), getattr(launch, name)
    getattr(oracles, name)(*arguments(want, order))
    torch.compile(lambda *args: ours(*arguments(*args), check=True), fullgraph=True)(cache, order)
    assert torch.equal(cache, want)
