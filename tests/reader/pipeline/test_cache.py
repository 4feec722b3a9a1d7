import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import failing_on, resumed, state_after


def counted(calls, count=4):
    return Pipeline.range(count).map(lambda x: calls.append(x) or x)


def test_a_filled_cache_resumes_without_its_source():
    calls = []
    pipeline = counted(calls).cache()
    state = state_after(pipeline, 1)
    assert list(pipeline) == [0, 1, 2, 3]
    calls.clear()
    assert (list(resumed(pipeline, state)), calls) == ([1, 2, 3], [])


def test_a_resumed_pass_is_not_taken_for_a_whole_one():
    pipeline = counted([]).prefetch(1).cache()
    assert list(resumed(pipeline, state_after(pipeline, 2))) == [2, 3]
    assert list(pipeline) == [0, 1, 2, 3]


def test_a_cached_error_is_still_an_error():
    cached = Pipeline.range(3).map(failing_on(1)).cache()
    assert list(cached.ignore_errors()) == [0, 2]
    with pytest.raises(ValueError, match="unreadable"):
        list(cached)


def test_a_file_serves_a_rebuilt_pipeline_once_it_is_whole(tmp_path):
    calls, path = [], tmp_path / "cache"
    assert list(counted(calls).cache(path).take(2)) == [0, 1]
    assert not list(tmp_path.iterdir())
    assert list(counted(calls).cache(path)) == list(counted(calls).cache(path)) == [0, 1, 2, 3]
    assert len(calls) == 2 + 4


def test_a_foreign_or_cut_file_is_refused(tmp_path):
    path = tmp_path / "cache"
    list(counted([]).cache(path))
    with pytest.raises(ValueError, match="not a cache of this pipeline"):
        list(counted([], 5).cache(path))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        list(counted([]).cache(path))
