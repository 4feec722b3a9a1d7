"""Runs every recorded program, and compares what it prints with the original system's answer."""

import json
import os
from pathlib import Path

import pytest

from tests.commands import FEEDLINE_RUN, ON_CUDA, run

CASES = sorted(Path(__file__).parent.glob("cases/*/*.py"))
FLUID_CASES = [case for case in CASES if "fluid.Executor" in case.read_text()]


def name(case):
    return f"{case.parent.name}/{case.stem}"


def assert_same(got, wanted, where="answer"):
    assert type(got) is type(wanted), where
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), where
        for key in wanted:
            assert_same(got[key], wanted[key], f"{where}[{key!r}]")
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), where
        for i, pair in enumerate(zip(got, wanted, strict=True)):
            assert_same(*pair, f"{where}[{i}]")
    elif isinstance(wanted, float):
        assert got == pytest.approx(wanted, abs=1e-5 + 1e-4 * abs(wanted), nan_ok=True), where
    else:
        assert got == wanted, where


def check(command, case, folder):
    printed = run(*command, case, cwd=folder).splitlines()[-1]
    assert_same(json.loads(printed), json.loads(case.with_suffix(".json").read_text()))


@pytest.mark.parametrize("case", CASES, ids=name)
def test_on_the_cpu(case, tmp_path):
    check(FEEDLINE_RUN, case, tmp_path)


@pytest.mark.cuda
@pytest.mark.parametrize("case", FLUID_CASES, ids=name)
def test_on_cuda(case, tmp_path):
    if case.parent.name == "layers" and os.environ.get("FEEDLINE_TEST_GPU") != "1":
        pytest.skip("slow to simulate, and the op examples run the same ops there")
    check([*ON_CUDA, "--cpu-as-cuda"], case, tmp_path)
