import copy
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from feedline import fluid

io = fluid.io
FORMATS = {
    "a file each": (
        lambda net, folder: io.save_persistables(net.exe, folder, net.main),
        lambda net, folder: io.load_persistables(net.exe, folder, net.main),
        "net/in.w_0_moment2_0",
    ),
    "one file": (
        lambda net, folder: io.save_persistables(net.exe, folder, net.main, "all"),
        lambda net, folder: io.load_persistables(net.exe, folder, net.main, "all"),
        "all",
    ),
    "pickles": (
        lambda net, folder: fluid.save(net.main, folder / "net"),
        lambda net, folder: fluid.load(net.main, folder / "net.pdparams"),
        "net.pdopt",
    ),
}
each_format = pytest.mark.parametrize(("save", "load", "last_file"), FORMATS.values(), ids=FORMATS)


@each_format
def test_loading_takes_a_running_program_back(net, tmp_path, save, load, last_file, record_at_once):
    save(net, tmp_path)
    expected = [net.step() for _ in range(5)]
    load(net, tmp_path)
    np.testing.assert_array_equal([net.step() for _ in range(5)], expected)


@each_format
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 20)])
def test_damage_is_named_and_changes_nothing(net, tmp_path, save, load, last_file, damage):
    save(net, tmp_path)
    net.step()
    before = net.state()
    damage(tmp_path / last_file)
    with pytest.raises(fluid.core.EnforceNotMet, match=last_file):
        load(net, tmp_path)
    np.testing.assert_equal(net.state(), before)


@each_format
@pytest.mark.parametrize("wrong", [np.zeros((4, 3), "float32"), np.zeros((3, 4), "float64")])
def test_a_mismatch_is_named_and_changes_nothing(net, tmp_path, save, load, last_file, wrong):
    other = copy.copy(net)
    other.main = net.main.clone()
    moment = other.main.global_block().var("net/in.w_0_moment2_0")
    moment.shape, moment.numpy_dtype = wrong.shape, wrong.dtype
    with fluid.scope_guard(fluid.global_scope().new_scope()):
        fluid.global_scope().var(moment.name).get_tensor().set(wrong, fluid.CPUPlace())
        save(other, tmp_path)
    net.step()
    before = net.state()
    with pytest.raises(
        RuntimeError, match=rf"{last_file} has 'net/in.w_0_moment2_0' as {wrong.dtype}"
    ):
        load(net, tmp_path)
    np.testing.assert_equal(net.state(), before)


@each_format
def test_saving_before_startup_says_so_and_writes_nothing(net, tmp_path, save, load, last_file):
    with fluid.scope_guard(fluid.Scope()), pytest.raises(RuntimeError, match="startup program"):
        save(net, tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_checkpoint_can_stay_in_memory(net):
    before, content = net.state(), io.save_persistables(net.exe, None, net.main)
    net.step()
    io.load_persistables(net.exe, None, net.main, content)
    np.testing.assert_equal(net.state(), before)


def test_a_predicate_loads_the_variables_that_have_a_file(net, tmp_path):
    weight = net.main.global_block().var("fc_0.w_0")
    io.save_vars(net.exe, tmp_path, vars=[weight])
    saved = net.state()[weight.name]
    net.step()
    expected = net.state() | {weight.name: saved}
    io.load_vars(net.exe, tmp_path, net.main, predicate=lambda v: (tmp_path / v.name).exists())
    np.testing.assert_equal(net.state(), expected)


def test_fluid_load_takes_the_older_formats_too(net, tmp_path):
    saved, variables = net.state(), io.get_program_persistable_vars(net.main)
    io.save_persistables(net.exe, tmp_path / "each", net.main)
    io.save_persistables(net.exe, tmp_path, net.main, "all")
    for path, var_list in [(tmp_path / "each", None), (tmp_path / "all", variables)]:
        net.step()
        fluid.load(net.main, path, net.exe, var_list)
        np.testing.assert_equal(net.state(), saved)
        np.testing.assert_equal(fluid.load_program_state(path, var_list), saved)
    with pytest.raises(ValueError, match="var_list"):
        fluid.load_program_state(tmp_path / "all")


def test_a_wrong_path_never_passes_for_a_checkpoint(net, tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(FileNotFoundError, match=path.name):
            fluid.load(net.main, path, net.exe)


def test_a_variable_that_the_pickle_lacks_is_named(net, tmp_path):
    (tmp_path / "net.pdparams").write_bytes(pickle.dumps({}))
    with pytest.raises(RuntimeError, match=r"net\.pdparams has no array for 'net/in\.w_0'"):
        fluid.load(net.main, tmp_path / "net")


def test_program_state_sets_what_it_can_and_warns_of_the_rest(net):
    ones = np.ones(2, "float32")
    expected = net.state() | {"fc_0.b_0": ones}
    with pytest.warns(UserWarning, match="stranger"):
        fluid.set_program_state(net.main, {"fc_0.b_0": ones, "stranger": ones})
    np.testing.assert_equal(net.state(), expected)


TRAINING = """
import os, signal, sys
from pathlib import Path
from feedline import fluid
from tests.api.paddle.fluid.io.conftest import Net

folder, steps, ending = sys.argv[1:]
net = Net()
net.exe.run(net.startup)
fluid.io.load_persistables(net.exe, folder, net.main)
for step in range(int(steps)):
    print(net.step().item(), flush=True)
    fluid.io.save_persistables(net.exe, folder, net.main)
if ending == "killed":
    net.step()
    renames, replace = iter(range(9)), os.replace
    os.replace = lambda *paths: (
        os.kill(os.getpid(), signal.SIGKILL) if next(renames, None) is None else replace(*paths)
    )
    fluid.io.save_persistables(net.exe, folder, net.main)
"""


def test_training_killed_in_the_middle_of_a_save_resumes_as_if_it_never_stopped(net, tmp_path):
    io.save_persistables(net.exe, tmp_path, net.main)
    losses = []
    for ending, code in [("killed", -signal.SIGKILL), ("finished", 0)]:
        command = [sys.executable, "-c", TRAINING, tmp_path, "3", ending]
        done = subprocess.run(command, cwd=Path(__file__).parents[5], stdout=subprocess.PIPE)
        assert done.returncode == code
        losses += map(float, done.stdout.split())
    assert losses == pytest.approx([net.step().item() for _ in range(6)], rel=1e-5)
