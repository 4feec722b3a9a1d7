"""The comparison's bookkeeping. Rates here are made up, or not looked at."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.compare import __main__ as command
from benchmarks.compare import data, jobs, peers, report
from benchmarks.compare.contest import Comparison, Contender, Row
from benchmarks.compare.figures import figure, figures
from benchmarks.compare.jobs.inputs import read_idx
from benchmarks.compare.jobs.timing import audit
from benchmarks.compare.plan import ROWS
from benchmarks.compare.runner import Bench, JobError, run_row, tune, unequal_work

OURS = Contender("feedline", "feedline", "job", ())
RIVAL = Contender("rival", "torch", "job", ())
DUEL = Comparison(OURS, RIVAL)


def runs(*values, metric="rate", **work):
    return {"settings": {}, "trials": [], "runs": [{metric: x, "work": work} for x in values]}


def results_of(rows):
    return {
        "format": command.FORMAT,
        "machine": "A processor",
        "data": "some images",
        "rounds": 1,
        "scale": 1,
        "versions": {"feedline": {"feedline": "1.0"}, "torch": {"torch": "2.0", "numpy": "2.4"}},
        "unavailable": {},
        "rows": rows,
    }


def every_row():
    run = {"rate": 5, "peak_mb": 5, "seconds": 5, "milliseconds": 5, "work": {}}
    return {
        key: {each.name: {"settings": {}, "runs": [run]} for each in row.contenders}
        for key, row in ROWS.items()
    }


def test_tuning_keeps_each_faster_change_and_survives_a_crash():
    def trial(settings):
        if settings["adam"] == "broken":
            raise JobError("crashed")
        return {"rate": {1: 10, 2: 30, 4: 20}[settings["threads"]] + settings.get("flag", 0)}

    choices = {"threads": (1, 2, 4), "adam": ("fused", "broken")}
    tuned = tune(Contender("peer", "torch", "job", (), {}, choices, {"flag": 1}), trial)
    assert tuned["settings"] == {"threads": 2, "adam": "fused", "flag": 1}
    assert [each.get("rate") for each in tuned["trials"]] == [10, 30, 20, None, 31]


def test_contenders_take_turns_in_alternating_order():
    order = []

    def run(contender, settings):
        order.append(contender.name)

    run_row(Row("work", (DUEL,)), run, {"feedline", "torch"}, rounds=3)
    assert order == ["feedline", "rival", "rival", "feedline", "feedline", "rival"]


def test_an_absent_peer_and_a_failed_job_are_told_apart():
    def run(contender, settings):
        if contender is RIVAL:
            raise JobError("no such module")
        return {"rate": 1, "work": {}}

    row = Row("work", (DUEL,))
    absent = figure("work", DUEL, run_row(row, run, {"feedline"}, 1))
    failed = figure("work", DUEL, run_row(row, run, {"feedline", "torch"}, 1))
    assert (absent.problem, absent.absent) == ("torch is not set up", True)
    assert (failed.problem, failed.absent) == ("rival failed: no such module", False)


def test_ratios_pair_the_runs_of_one_round():
    found = figure("work", DUEL, {"feedline": runs(10, 40, 90), "rival": runs(10, 10, 30)})
    assert (found.values, found.value) == ((1, 4, 3), 3)


def test_unequal_work_gives_no_ratio():
    found = figure("work", DUEL, {"feedline": runs(9, steps=49), "rival": runs(1, steps=50)})
    assert (found.values, found.problem) == ((), "unequal work: steps is 49 against 50")
    assert unequal_work({"finite": False}, {"finite": False}) == "a run was not finite"


def test_the_audit_sees_a_lost_batch_a_missing_shuffle_and_other_values():
    def batches(*labels, value=100.0):
        return audit((np.full((2, 3), value), np.array(pair)) for pair in labels)

    whole = batches([3, 0], [2, 1])
    assert unequal_work(whole, batches([1, 2], [0, 3], value=100.2)) is None
    assert "label_sum" in unequal_work(whole, batches([3, 0]))
    assert "shuffled" in unequal_work(whole, batches([0, 1], [2, 3]))
    assert "mean" in unequal_work(whole, batches([3, 0], [2, 1], value=90))


def test_the_report_names_what_did_not_run_without_local_paths():
    rows = {"mlp": every_row()["mlp"] | {"Paddle 1.8.5": {"absent": "paddle"}}}
    results = results_of(rows) | {"unavailable": {"paddle": "no /home/someone/bin/python3.7"}}
    text = report.markdown(results)
    assert "Not run: paddle (no python3.7)." in text
    assert "| mlp | torch CPU | 5 | 5 | **1.00x** (1.00x to 1.00x) |" in text
    assert "| mlp | Paddle 1.8.5 |  |  | not measured: paddle is not set up |" in text


def test_only_the_marked_block_is_rewritten():
    page = f"before\n{report.START}\nold\n{report.END}\nafter\n"
    assert report.with_block(page, "new\n") == page.replace("old", "new")
    with pytest.raises(ValueError, match="bench:end"):
        report.with_block(f"{report.END}{report.START}", "new\n")


def test_publishing_needs_every_row(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(command, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(command, "PICTURE", tmp_path / "img" / "speed.svg")
    command.PAGE.write_text(report.START + report.END)

    def publish(rows):
        (tmp_path / "results.json").write_text(json.dumps(results_of(rows)))
        command.main(["--reuse", "--publish", "--out", str(tmp_path)])

    with pytest.raises(SystemExit, match="every row"):
        publish({"mlp": every_row()["mlp"]})
    publish(every_row())
    assert command.PAGE.read_text().count("\n| ") == len(figures(every_row())) + 4
    assert "<svg" in command.PICTURE.read_text()


def test_paddle_without_its_python_is_unavailable(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(peers.UnavailableError, match=r"needs Python 3\.7"):
        peers.interpreter("paddle")


def test_a_data_folder_without_idx_files_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="train-images-idx3"):
        data.idx_folder(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="the comparison needs process groups")
def test_real_jobs_do_equal_work_on_generated_data(tmp_path):
    data.write_idx(tmp_path, count=128)
    assert read_idx(str(tmp_path), 128)[0].shape == (128, 784)
    inputs = {"idx": str(tmp_path), "scale": 0.001, "seconds": 0}
    bench = Bench({"feedline": Path(sys.executable)}, inputs)
    records = run_row(ROWS["rows"], bench.run, {"feedline"}, rounds=1)
    assert figures({"rows": records})[-1].problem is None
    assert records["feedline"]["runs"][0]["work"]["samples"] == 128
    with pytest.raises(JobError, match="no attribute 'missing'"):
        bench.run(Contender("broken", "feedline", "rows.missing", ()), {})


def test_jobs_parse_as_python_37():
    for path in Path(jobs.__file__).parent.glob("*.py"):
        ast.parse(path.read_text(), path.name, feature_version=(3, 7))
