import os
import sys

import pytest

from feedline.executor.cpu import backend
from feedline.executor.native.llvm.cache import Cache
from tests.commands import run

TRAIN = """
import sys
import numpy as np
from feedline import fluid

fluid.default_startup_program().random_seed = 1
loss = fluid.layers.mean(fluid.layers.tanh(fluid.layers.create_parameter([300, 700], "float32")))
fluid.optimizer.SGD(0.1).minimize(loss)
exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
for _ in range(int(sys.argv[1])):
    (value,) = exe.run(fetch_list=[loss])
print(value.tobytes().hex(), "llvmlite" in sys.modules)
"""


def test_a_cold_a_warm_and_a_damaged_cache_give_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path))
    monkeypatch.delenv("FEEDLINE_CPU_BACKEND", raising=False)

    def train():
        printed = run(sys.executable, "-c", TRAIN, "8", cwd=tmp_path)
        return printed, {path: path.stat().st_ino for path in (tmp_path / "native").iterdir()}

    cold, files = train()
    assert cold.endswith("True\n") and files
    assert train() == (cold, files)
    for path in files:
        path.write_bytes(path.read_bytes()[:-9])
    again, rewritten = train()
    assert again == cold and all(rewritten[path] != inode for path, inode in files.items())


def test_the_switch_keeps_the_compiler_out(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "numpy")
    assert run(sys.executable, "-c", TRAIN, "8", cwd=tmp_path).endswith("False\n")


def test_a_wrong_setting_or_a_broken_compiler_is_reported(monkeypatch):
    monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "fast")
    with pytest.raises(ValueError, match="native or numpy"):
        backend.is_native()
    monkeypatch.setattr(backend, "_obstacle", lambda: "no executable memory")
    monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "native")
    with pytest.raises(RuntimeError, match="no executable memory"):
        backend.is_native()
    monkeypatch.delenv("FEEDLINE_CPU_BACKEND")
    with pytest.warns(UserWarning, match="no executable memory.*run on NumPy"):
        assert not backend.is_native()
    monkeypatch.setattr(backend, "_is_installed", lambda: False)
    assert not backend.is_native()


def test_only_its_own_sound_private_file_is_used(tmp_path):
    cache = Cache(folder := tmp_path / "cache")
    assert folder.stat().st_mode & 0o777 == 0o700
    for key in "abcd":
        cache.put(key, b"code")
    assert cache.get("a") == b"code"
    (folder / "a.code").replace(folder / "b.code")
    (folder / "c.code").chmod(0o666)
    (folder / "d.code").unlink()
    (folder / "d.code").mkdir()
    os.mkfifo(folder / "e.code")
    assert [cache.get(key) for key in "abcde"] == [None] * 5
    cache.put("d", b"code")
    assert len(list(folder.iterdir())) == 4


def test_a_shared_or_impossible_folder_is_left_alone(tmp_path):
    Cache(tmp_path).put("a", b"code")
    tmp_path.chmod(0o777)
    for cache in (Cache(tmp_path), Cache(tmp_path / "a.code" / "below"), Cache(None)):
        cache.put("b", b"code")
        assert cache.get("a") is cache.get("b") is None
    assert os.listdir(tmp_path) == ["a.code"]


def test_the_least_recently_used_files_go_when_it_is_full(tmp_path):
    roomy = Cache(tmp_path)
    for age, key in enumerate("abcd"):
        roomy.put(key, b"code")
        os.utime(tmp_path / f"{key}.code", (age, age))
    roomy.get("a")
    Cache(tmp_path, max_bytes=3 * 4096).put("e", b"code")
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "d", "e"]
