"""The rules of docs/architecture.md about who may import what."""

import ast
import collections
import graphlib
import re
import sys

import pytest

from tests.commands import ROOT, run

MAY_IMPORT = {
    "reader": {"reader"},
    "program": {"program"},
    "executor": {"executor", "reader", "program"},
}


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_layers_import_only_those_below(folder):
    ours = [(path, name) for path, name in imports(folder) if name.startswith("feedline")]
    assert ours
    allowed = "|".join(MAY_IMPORT[folder])
    assert [pair for pair in ours if not re.match(rf"feedline\.({allowed})\b", pair[1])] == []


@pytest.mark.parametrize("folder", [*MAY_IMPORT, "api"])
def test_no_folder_is_imported_by_its_bare_name_and_only_the_executor_uses_cupy(folder):
    banned = {*MAY_IMPORT, "api", "tensorflow"} | (
        {"cupy", "cupyx"} if folder != "executor" else set()
    )
    assert [pair for pair in imports(folder) if pair[1].split(".")[0] in banned] == []


def test_importing_loads_no_optional_dependency(tmp_path):
    script = "import sys; from feedline import fluid, DataLoader, Pipeline; print(*sys.modules)"
    loaded = {
        name.split(".")[0] for name in run(sys.executable, "-c", script, cwd=tmp_path).split()
    }
    assert "numpy" in loaded
    assert not loaded & {"PIL", "cupy", "cv2", "google_crc32c", "mpi4py", "torch", "tqdm"}


def file_of(name):
    """The file that defines a module, or the module that a name is imported from."""
    parts = name.split(".")[1:]
    folder = ROOT if parts[:1] and parts[0] in MAY_IMPORT else ROOT / "api"
    for end in range(len(parts), -1, -1):
        base = folder.joinpath(*parts[:end])
        for path in base / "__init__.py", base.with_suffix(".py"):
            if path.is_file():
                return path
    raise AssertionError(name)


def circle_in(edges):
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    edges = collections.defaultdict(set)
    for folder in [*MAY_IMPORT, "api"]:
        for path, name in imports(folder):
            if name.split(".")[0] == "feedline" and (target := file_of(name)) != path:
                edges[str(path.relative_to(ROOT))].add(str(target.relative_to(ROOT)))
    assert "executor/plan/plan.py" in edges["executor/executor.py"]
    assert circle_in(edges) == []
