"""The rules of the source tree."""

import ast
import graphlib
import statistics
from pathlib import Path

from tests.samples import LAUNCHERS, oracles
from tests.support import TargetMissed, missed
from tilemove import launch
from tilemove.perf import ops

ROOT = Path(__file__).parents[2]
LAYERS = ("triton_kernels", "launch", "perf")


def imports():
    """Each shipped module's imports, those inside functions too."""
    files = {
        ".".join(("tilemove", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
        for layer in LAYERS for path in (ROOT / layer).rglob("*.py")
    }
    graph = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                wholes = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[name] |= {whole if whole in files else node.module for whole in wholes}
    return graph


def test_imports_go_one_way_with_no_circle():
    graph = imports()
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError
    for name, imported in graph.items():
        layers = [LAYERS.index(other.split(".")[1]) for other in imported if other.startswith("tilemove.")]
        assert max(layers, default=0) <= LAYERS.index(name.split(".")[1]), name


def test_no_shipped_module_imports_unittest():
    assert [name for name, imported in imports().items() if any(m.startswith("unittest") for m in imported)] == []


def test_each_launcher_has_an_oracle_and_benchmark_cases():
    launchers = {getattr(launch, name).__name__ for name in LAUNCHERS}
    assert launchers == set(vars(oracles)) == set(ops.KINDS) == {case.op for case in ops.FORWARD if case.demo}


def kernels():
    trees = [ast.parse(path.read_text()) for path in (ROOT / "triton_kernels").rglob("*.py")]
    functions = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return [function for function in functions if "unspecialised" in map(ast.unparse, function.decorator_list)]


def test_a_kernel_reads_all_its_arguments_and_has_one_constant():
    for kernel in kernels():
        read = {node.id for line in kernel.body for node in ast.walk(line) if isinstance(node, ast.Name)}
        assert {arg.arg for arg in kernel.args.args} <= read, kernel.name
        assert [arg.arg for arg in kernel.args.args if "constexpr" in ast.unparse(arg.annotation)] == ["TILE"]


@missed("pad takes margins for five axes, and join eight tensors, since Triton-Ascend takes no tuples")
def test_kernels_take_a_median_of_20_arguments():
    median = statistics.median(len(kernel.args.args) for kernel in kernels())
    assert median <= 21
    if median > 20:
        raise TargetMissed(f"a median of {median}")
