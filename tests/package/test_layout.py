"""The rules of the source tree."""

import ast
import graphlib
import re
from pathlib import Path

from tests.samples import LAUNCHERS, oracles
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
    return [function for function in functions if function.name.endswith("_kernel")]


def test_a_kernel_reads_all_its_arguments():
    assert len(kernels()) > 50
    for kernel in kernels():
        read = {node.id for line in kernel.body for node in ast.walk(line) if isinstance(node, ast.Name)}
        assert {arg.arg for arg in kernel.args.args} - read <= {"size_class", "pieces"}, kernel.name  # the tuner's


def test_no_two_folders_import_each_other():
    def folder(module):
        path = ROOT.joinpath(*module.split(".")[1:])
        return path if path.is_dir() else path.parent

    graph = {}
    for name, imported in imports().items():
        others = {folder(other) for other in imported if other.startswith("tilemove.")}
        graph.setdefault(folder(name), set()).update(others - {folder(name), *folder(name).parents})
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError
    ascend, simt = (ROOT / "triton_kernels" / name for name in ("ascend", "simt"))
    assert not graph[ascend] and not graph[simt]


def test_no_test_file_imports_another():
    pattern = re.compile(
        r"^ *(from tests\S*\.test_|from tests\S* import .*\btest_|import tests\S*\.test_)", re.MULTILINE
    )
    assert [path.name for path in (ROOT / "tests").rglob("*.py") if pattern.search(path.read_text())] == []
