import pytest

from feedline import fluid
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
