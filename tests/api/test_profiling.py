import json
import subprocess
import threading

import numpy as np
import pytest

from feedline import Pipeline, fluid, profiling
from feedline.reader.telemetry import timeline
from tests.commands import FEEDLINE_RUN, ON_CUDA, run
from tests.executor.distributed.support import launch, needs_mpi

SCRIPT = """
import numpy as np
import paddle.fluid as fluid
from feedline import Pipeline

def augment(row):
    return row + 1

reader = fluid.layers.py_reader(2, [(-1, 4)], ["float32"], name="train")
reader.decorate_tensor_provider(Pipeline.from_tensor_slices(np.ones((12, 4), "float32")).map(augment).batch(4))
loss = fluid.layers.mean(fluid.layers.fc(fluid.layers.read_file(reader), 3))
fluid.optimizer.SGD(0.1).minimize(loss)
exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
for _ in reader.epoch():
    exe.run(fetch_list=[loss])
print("done")
"""  # noqa: E501


def spans(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def test_profile_reports_ops_stages_and_advice_even_after_a_crash(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT + "raise KeyError('late')")
    command = [*FEEDLINE_RUN, "--profile", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "done\n")
    for expected in (
        "mul_grad (train.py:11)",
        "Reader 'train'",
        "map(augment)",
        "-bound",
        "KeyError",
    ):
        assert expected in done.stderr


def test_a_trace_puts_producer_and_compute_on_rows_of_their_own(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT + "import os; os.chdir('/')")
    run(*FEEDLINE_RUN, "--trace", "trace.json", "train.py", cwd=tmp_path)
    events = spans(tmp_path / "trace.json")
    collated, steps = ([e for e in events if e["name"] == name] for name in ("collate", "step"))
    assert (len(collated), len(steps)) == (3, 4)  # the startup program is a step too
    assert collated[0]["tid"] != steps[0]["tid"]
    assert all(c["ts"] + c["dur"] <= s["ts"] for c, s in zip(collated, steps[1:], strict=True))


@pytest.mark.cuda
def test_a_trace_shows_uploads(tmp_path):
    start = "import paddle.fluid as fluid; fluid.profiler.start_profiler('GPU')"
    stop = "fluid.profiler.stop_profiler('total', 'trace.json')"
    (tmp_path / "train.py").write_text(start + SCRIPT.replace("CPUPlace()", "CUDAPlace(0)") + stop)
    run(*ON_CUDA, "train.py", cwd=tmp_path)
    assert [event["cat"] for event in spans(tmp_path / "trace.json")].count("upload") == 3


def test_an_unwritable_trace_is_refused_before_the_script_runs(tmp_path):
    (tmp_path / "train.py").write_text("print('ran')")
    command = [*FEEDLINE_RUN, "--trace", "missing/trace.json", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "missing/trace.json" in done.stderr


def test_fluid_profiler_covers_only_its_block_since_the_last_reset(tmp_path, capsys):
    y = fluid.layers.relu(fluid.data("x", [None, 2]))
    exe = fluid.Executor()

    def step():
        return exe.run(feed={"x": np.array([[-1, 2]], "float32")}, fetch_list=[y])[0].tolist()

    step()
    with fluid.profiler.profiler("All", "calls", tmp_path / "trace"):
        step()
        fluid.profiler.reset_profiler()
        assert step() == step() == [[0, 2]]
    step()
    assert "2 steps" in capsys.readouterr().out
    assert [e["name"].split()[0] for e in spans(tmp_path / "trace")].count("relu") == 2
    assert timeline.active is None


def test_fluid_profiler_hides_nothing_from_the_whole_runs_profile(tmp_path, capsys):
    with (
        profiling.profiled(True, str(tmp_path / "whole")),
        fluid.profiler.profiler("CPU", profile_path=tmp_path / "part"),
    ):
        list(Pipeline.range(3).map(str))
    assert "map(str)" in capsys.readouterr().err
    assert len(spans(tmp_path / "whole")) == len(spans(tmp_path / "part")) > 0


def test_a_bad_sorted_key_is_refused_before_the_block():
    with pytest.raises(ValueError, match="not 'sum'"):
        fluid.profiler.profiler("CPU", "sum").__enter__()


@needs_mpi
def test_each_rank_has_its_own_report_and_trace(tmp_path):
    parallel = "fluid.CompiledProgram(loss.block.program).with_data_parallel(loss.name)"
    script = SCRIPT.replace("run(fetch_list", f"run({parallel}, fetch_list")
    (tmp_path / "train.py").write_text("import feedline; feedline.distributed.init()" + script)
    options = "--profile", "--trace", "trace.json"
    done = launch(2, "-m", "feedline", "run", *options, "train.py", cwd=tmp_path)
    for rank, name in enumerate(["trace.json", "trace.1.json"]):
        assert f"Rank {rank} of 2" in done.stderr
        assert [e["name"] for e in spans(tmp_path / name)].count("exchanging gradients") == 3


def test_time_spent_on_other_ranks_is_not_called_computing():
    watched = timeline.Timeline(keep_spans=False)
    watched.add("step", "step", 0, 4)
    watched.add("ranks", "waiting for other ranks", 0, 3)
    assert "1.000 s computing, 3.000 s waiting for other ranks\nrank-bound: 75%" in (
        profiling.report(watched)
    )


def test_a_long_trace_is_cut_and_says_so(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_SPANS", 3)
    with fluid.profiler.profiler("CPU", profile_path=tmp_path / "trace"):
        list(Pipeline.range(8).map(lambda i: threading.get_ident()))
    assert len(spans(tmp_path / "trace")) == 3
    assert "leaves out" in capsys.readouterr().err
