import pytest

from feedline import fluid
from feedline.executor.plan import segments
from tests.simulated.fixtures import cuda  # noqa: F401


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: uses a CUDA device, simulated or real")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in item.fixturenames:
            item.add_marker("cuda")


@pytest.fixture(autouse=True)
def fresh_fluid():
    """Each test starts with empty default programs, an empty scope and names counted from zero."""
    with (
        fluid.program_guard(fluid.Program(), fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
        fluid.unique_name.guard(),
    ):
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def place(request):
    if request.param == "cpu":
        return fluid.CPUPlace()
    request.getfixturevalue("cuda")
    return fluid.CUDAPlace(0)


@pytest.fixture
def record_at_once(monkeypatch):
    """Programs are recorded on their first run."""
    monkeypatch.setattr(segments, "_EAGER_RUNS", 0)


@pytest.fixture
def recordings(monkeypatch):
    """The recordings made, each as the types of its ops."""
    made, record = [], segments.Segment._record

    def spy(segment, *args):
        recording = record(segment, *args)
        made.append([step.operator.type for step in segment.steps])
        return recording

    monkeypatch.setattr(segments.Segment, "_record", spy)
    return made
