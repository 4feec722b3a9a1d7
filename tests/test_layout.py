"""The rules of docs/architecture.md about who may import what."""

import ast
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
