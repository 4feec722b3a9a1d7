import pytest

from feedline import fluid


@pytest.fixture(params=["cpu", "cuda"])
def places(request):
    """Two places of each kind in turn."""
    if request.param == "cpu":
        return fluid.cpu_places(2)
    return [fluid.CUDAPlace(i % request.getfixturevalue("cuda").device_count) for i in range(2)]
