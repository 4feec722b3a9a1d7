"""Whole scripts, for what only shows in `__main__` or when a process ends."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.leaks import eventually

STUCK = """
import os, re, sys, time
from feedline.reader.workers import ProcessPool

def work(hold_the_gil):
    if hold_the_gil:
        print("stuck", flush=True)
        re.match("(a*)*b", "a" * 100)

pool = ProcessPool(work, 2, "map")
pool.result(pool.submit(False, worker=1))
print(*pool.pids, flush=True)
ticket = pool.submit(True, worker=0)
"""


def start(tmp_path, source, *launcher):
    (tmp_path / "script.py").write_text(source)
    command = [sys.executable, *launcher, str(tmp_path / "script.py")]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, process_group=0
    )


def start_stuck(tmp_path, ending):
    parent = start(tmp_path, STUCK + ending)
    pids = [int(pid) for pid in parent.stdout.readline().split()]
    assert len(pids) == 2
    assert parent.stdout.readline() == "stuck\n"
    return parent, pids


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE  # for init to reap
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("launcher", [(), ("-m", "feedline", "run")])
def test_a_script_needs_no_main_guard(tmp_path, launcher):
    (tmp_path / "helper.py").write_text("def double(x): return 2 * x")
    source = """
import dataclasses, helper
from feedline.reader.decorators import multiprocess_reader

@dataclasses.dataclass
class Row:
    value: int

print("ran")
rows = multiprocess_reader([lambda: (Row(helper.double(n)) for n in range(3))])()
print(next(rows) == Row(0), next(rows) == Row(2))
"""
    assert start(tmp_path, source, *launcher).communicate(timeout=60) == ("ran\nTrue True\n", "")


def test_paddle_is_importable_in_the_workers_of_feedline_run(tmp_path):
    source = """
from feedline.reader.decorators import multiprocess_reader
print(*multiprocess_reader([lambda: [__import__("paddle").__name__]])())
"""
    script = start(tmp_path, source, "-m", "feedline", "run")
    assert script.communicate(timeout=60) == ("feedline.paddle\n", "")


@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL])
def test_workers_die_with_a_killed_parent(tmp_path, death):
    parent, pids = start_stuck(tmp_path, "pool.result(ticket)")
    parent.send_signal(death)
    assert parent.communicate(timeout=30) == ("", "")
    assert eventually(lambda: all(map(is_gone, pids)))


def test_workers_die_with_a_parent_that_has_forked(tmp_path):
    ending = "sys.stdin.readline()\nif os.fork() == 0:\n    sys.stdin.read()\nos._exit(0)"
    parent, pids = start_stuck(tmp_path, ending)
    print(file=parent.stdin, flush=True)
    assert eventually(lambda: all(map(is_gone, pids)))
    parent.communicate(timeout=30)


def test_workers_die_with_a_parent_that_raises(tmp_path):
    parent, pids = start_stuck(tmp_path, "sys.stdin.read()\n1 / 0")
    assert parent.communicate(timeout=30)[1].endswith("division by zero\n")
    assert all(map(is_gone, pids))


def test_ctrl_c_interrupts_the_parent_alone(tmp_path):
    parent, pids = start_stuck(tmp_path, "pool.result(ticket)")
    os.killpg(parent.pid, signal.SIGINT)
    errors = parent.communicate(timeout=30)[1]
    assert errors.count("KeyboardInterrupt") == 1
    assert all(map(is_gone, pids))
