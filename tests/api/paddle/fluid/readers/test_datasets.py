"""Slot files, from `DatasetFactory` to `train_from_dataset`."""

import gzip
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from feedline import fluid
from feedline.reader.slotfiles import pipe

LINES = [f"2 {i} 0 2 0 {i}.5 1 {i}\n" for i in range(7)]


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = fluid.data("ids", [None, 1], "int64", lod_level=1)
    variables = [ids, fluid.data("x", [None, 2]), fluid.data("y", [None, 1], "int64")]

    def make(*files, kind="QueueDataset", command="cat", threads=1, suffix=""):
        names = [f"part-{index}{suffix}" for index in range(len(files))]
        for name, lines in zip(names, files, strict=True):
            Path(name).write_bytes(lines if isinstance(lines, bytes) else "".join(lines).encode())
        dataset = fluid.DatasetFactory().create_dataset(kind)
        dataset.set_use_var(variables)
        dataset.set_filelist(names)
        dataset.set_batch_size(3)
        dataset.set_thread(threads)
        dataset.set_pipe_command(command)
        return dataset

    return make


def feeds(dataset, drop_last=False):
    loader = fluid.io.DataLoader.from_dataset(dataset, fluid.cpu_places(1), drop_last)
    return (feed for (feed,) in loader)


def column(feed, name):
    return np.array(feed[name]).ravel().tolist()


def labels(dataset, drop_last=False):
    return [column(feed, "y") for feed in feeds(dataset, drop_last)]


@pytest.mark.parametrize("chunk", [7, 40, 1 << 19])
@pytest.mark.parametrize("command", ["cat", "cat | cat"])
def test_batches_run_on_across_chunks_and_files(make, monkeypatch, chunk, command):
    monkeypatch.setattr(pipe, "_CHUNK_BYTES", chunk)
    dataset = make(LINES[:4], [], LINES[4:], command=command)
    assert labels(dataset) == [[0, 1, 2], [3, 4, 5], [6]]
    assert labels(dataset, drop_last=True) == [[0, 1, 2], [3, 4, 5]]
    first = next(feeds(dataset))
    assert (column(first, "ids"), first["ids"].lod()) == ([0, 0, 1, 0, 2, 0], [[0, 2, 4, 6]])
    assert np.array(first["x"]).tolist() == [[0, 0.5], [0, 1.5], [0, 2.5]]


def test_no_files_are_an_empty_pass_with_a_warning(make):
    dataset = make(kind="InMemoryDataset")
    with pytest.warns(UserWarning, match="no files"):
        dataset.load_into_memory()
    dataset.local_shuffle()
    assert labels(dataset) == []


def test_threads_take_turns(make):
    assert labels(make(LINES[:4], LINES[4:], threads=5)) == [[0, 1, 2], [4, 5, 6], [3]]


@pytest.mark.parametrize("command", ["cat", "grep ."])
def test_files_as_other_tools_save_them(make, command):
    text = "\ufeff" + "\r\n".join(line.strip().replace(" ", "\t") for line in LINES[:2] + [""] * 2)
    packed = gzip.compress((text + LINES[2].strip()).encode())
    assert labels(make(packed, command=command, suffix=".gz")) == [[0, 1, 2]]
    with pytest.raises(RuntimeError, match=r"part-0\.gz, line"):
        labels(make(packed[:-9], command=command, suffix=".gz"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("1 5 2 0 1", "'y' .* is missing"),
        ("0 2 0 1 1 1", "'ids' .* count of 1 or more, not '0'"),
        ("1 5 2 0 1 4 1", "'y' .* count of 4, but the line ends after 1"),
        ("1 5 3 0 1 2 1 1", "'x' .* has 3 values, and needs 2"),
        ("1 5 2 0 oops 1 1", "'x' .* cannot hold 'oops'"),
        ("1 5 2 0 1 1 0.5", "'y' .* cannot hold '0.5'"),
        (f"1 {2**64} 2 0 1 1 1", "'ids' .* cannot hold"),
    ],
)
def test_a_malformed_line_is_named_after_the_batches_before_it(make, line, problem):
    batches = feeds(make([*LINES[:4], "\n", f"{line}\n", "x\n"]))
    assert column(next(batches), "y") == [0, 1, 2]
    with pytest.raises(ValueError, match=f"part-0, line 6: slot {problem}"):
        next(batches)


def test_slots_beyond_the_variables_are_ignored_with_a_warning(make):
    with pytest.warns(UserWarning, match="the rest is ignored"):
        assert labels(make(["1 5 2 nan 1 1 -1 1 9\n"])) == [[-1]]


def test_a_data_generator_finds_paddle_and_names_the_line_that_it_fails_on(make):
    Path("parse.py").write_text(
        "import paddle.fluid.incubate.data_generator as dg\n"
        "class Parse(dg.MultiSlotDataGenerator):\n"
        "    def generate_sample(self, line):\n"
        "        return lambda: [[('ids', [1, 2]), ('x', [0.5, 1e-9]), ('y', [int(line)])]]\n"
        "Parse().run_from_stdin()\n"
    )
    assert labels(make("4\n5\n", command="python parse.py")) == [[4, 5]]
    with pytest.raises(RuntimeError, match=r"(?s)part-0, .*code 1.*'five.*line 2 of the input"):
        labels(make("4\nfive\n", command="python parse.py"))


def test_python_is_the_scripts_own_whatever_the_path(make):
    assert labels(make("", command="PATH=; python -c 'print(1, 5, 2, 0, 0, 1, 9)'")) == [[9]]


def test_a_failure_early_in_a_shell_pipeline_is_not_the_end_of_the_data(make):
    batches = feeds(make(LINES, command="(head -n 3; exit 3) | cat"))
    assert column(next(batches), "y") == [0, 1, 2]
    with pytest.raises(RuntimeError, match=r"part-0, line 4 .* exited with code 3"):
        next(batches)


def wait_until_gone(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(runs, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_leaving_the_loop_ends_a_command_that_is_stuck(make):
    before = set(psutil.Process().children(recursive=True))
    batches = feeds(make(LINES, command="cat; sleep 600"))
    next(batches)
    started = set(psutil.Process().children(recursive=True)) - before
    assert started
    batches.close()
    wait_until_gone(started)


def test_a_command_does_not_outlive_a_killed_script():
    source = (
        "import os; from feedline.reader.slotfiles.pipe import *\n"
        "for _ in read_lines(os.devnull, Command('echo; sleep 600', os.environ)): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as script:
        script.stdout.readline()
        started = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(signal.SIGKILL)
    assert started
    wait_until_gone(started)


def test_a_dataset_in_memory_shuffles_whole_samples(make):
    dataset = make(LINES[:4], LINES[4:], kind="InMemoryDataset", threads=2)
    with pytest.raises(RuntimeError, match="load_into_memory"):
        dataset.local_shuffle()
    dataset.preload_into_memory()
    dataset.wait_preload_done()
    assert labels(dataset) == [[0, 1, 2], [3, 4, 5], [6]]
    np.random.seed(0)
    dataset.global_shuffle()
    order = [label for batch in labels(dataset) for label in batch]
    assert order != sorted(order) == list(range(dataset.get_memory_data_size()))
    # Paddle drops a sequence's zeros in memory, and keeps one if there is nothing else.
    assert all(column(feed, "ids") == column(feed, "y") for feed in feeds(dataset))
    dataset.slots_shuffle(["ids"])
    assert order == [label for batch in labels(dataset) for label in batch]
    assert any(column(feed, "ids") != column(feed, "y") for feed in feeds(dataset))
    dataset.release_memory()
    assert dataset.get_memory_data_size() == 0


def test_training_from_a_dataset_is_a_run_for_each_batch(make, capsys):
    dataset = make(LINES)
    ids, x, y = dataset.variables
    fluid.default_startup_program().random_seed = 1
    pooled = fluid.layers.sequence_pool(fluid.embedding(ids, [7, 2]), "sum")
    loss = fluid.layers.mean(fluid.layers.square(fluid.layers.fc([pooled, x], 1, bias_attr="b")))
    fluid.optimizer.SGD(0.01).minimize(loss)
    exe, ours, by_hand = fluid.Executor(fluid.CPUPlace()), fluid.Scope(), fluid.Scope()
    for scope in ours, by_hand:
        exe.run(fluid.default_startup_program(), scope=scope)
    for feed in feeds(dataset):
        exe.run(feed=feed, scope=by_hand)
    seen = []
    handler = fluid.executor.FetchHandler({"b": x.block.var("b")}, period_secs=0)
    handler.handler = seen.append
    exe.train_from_dataset(None, dataset, ours, 0, False, [y, ids], ["Y", "I"], 2, handler)
    assert np.array(ours.find_var("b")) == np.array(by_hand.find_var("b")) == seen[2]["b"] != 0
    assert capsys.readouterr().out == "Y [3 4 5]\tI [3 0 4 0 5 0]\n"
