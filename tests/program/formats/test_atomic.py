import errno
import itertools
import os
import shutil
import threading

import pytest

from feedline.program.formats.atomic import snapshot, write_files
from feedline.program.formats.errors import CheckpointError

OLD = {"a": b"old a", "scope/b": b"old b", "notes.txt": b"not ours"}
NEW = {"a": b"new a", "fresh": b"new fresh", "scope/b": b"new b"}


def save(folder, contents):
    write_files(folder, {name: lambda f, c=c: f.write(c) for name, c in contents.items()})


def as_loaded(folder):
    with snapshot(folder) as files:
        return {name: files.find(name).read_bytes() for name in files.names()}


def on_disk(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def before_each_step(patch, action):
    """Call `action` before each flush to disk and each rename."""
    for name in ("fsync", "replace"):
        real = getattr(os, name)
        patch.setattr(os, name, lambda *arguments, real=real: (action(), real(*arguments))[1])


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "checkpoint", OLD)
    return tmp_path / "checkpoint"


def test_a_save_replaces_its_own_files_and_leaves_no_others(folder):
    save(folder, NEW)
    assert on_disk(folder) == OLD | NEW


def test_after_a_crash_at_any_step_one_whole_checkpoint_loads_and_saving_works(folder, tmp_path):
    crashes = []
    with pytest.MonkeyPatch.context() as patch:
        before_each_step(
            patch, lambda: crashes.append(shutil.copytree(folder, tmp_path / str(len(crashes))))
        )
        save(folder, NEW)
    found = [as_loaded(crash) for crash in crashes]
    assert found == [OLD] * (len(crashes) - 1) + [OLD | NEW]
    for crash, contents in zip(crashes, found, strict=True):
        save(crash, {"other": b"!"})
        assert on_disk(crash) == contents | {"other": b"!"}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "Disk full"), KeyboardInterrupt()])
def test_an_error_at_any_step_leaves_one_whole_checkpoint_on_disk(tmp_path, error):
    outcomes = []
    for failing in range(18):
        save(folder := tmp_path / str(failing), OLD)

        def fail(steps=itertools.count(-failing)):  # noqa: B008
            if next(steps) == 0:
                raise error

        with pytest.MonkeyPatch.context() as patch:
            before_each_step(patch, fail)
            try:
                save(folder, NEW)
            except type(error):
                assert on_disk(folder) in (OLD, OLD | NEW)
            else:
                assert on_disk(folder) == OLD | NEW
        outcomes.append(on_disk(folder) == OLD)
    assert outcomes[0] and not outcomes[-1]


def test_savers_and_loaders_of_one_folder_take_turns(folder):
    def keep_saving(value):
        for _ in range(10):
            save(folder, dict.fromkeys(OLD, value))

    save(folder, dict.fromkeys(OLD, b"0"))
    savers = [threading.Thread(target=keep_saving, args=[value]) for value in (b"1", b"2")]
    for saver in savers:
        saver.start()
    while any(saver.is_alive() for saver in savers):
        assert len(set(as_loaded(folder).values())) == 1
    assert len(set(on_disk(folder).values())) == 1


def test_a_save_from_inside_a_save_does_not_wait_for_itself(folder):
    write_files(folder, {"a": lambda file: save(folder, {"emergency": b"!"})})
    assert on_disk(folder) == OLD | {"a": b"", "emergency": b"!"}


@pytest.mark.parametrize(
    "name",
    ["../w", "scope/../../w", "..\\w", "{outside}/w", "link/w", "", "w\0", ".feedline-undo/w"],
)
def test_no_name_leads_outside(folder, tmp_path, name):
    name = name.format(outside=tmp_path)
    (folder / "link").symlink_to(tmp_path)
    (tmp_path / "w").write_bytes(b"private")
    with pytest.raises(CheckpointError, match="does not lead to a file inside"):
        save(folder, {name: b"!"})
    with snapshot(folder) as files, pytest.raises(CheckpointError, match="does not lead"):
        files.find(name)
    assert (tmp_path / "w").read_bytes() == b"private"


def test_a_folder_is_never_replaced_by_a_file(folder):
    with pytest.raises(IsADirectoryError, match="scope"):
        save(folder, {"a": b"!", "scope": b"!"})
    assert on_disk(folder) == OLD
