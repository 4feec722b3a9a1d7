import json
import subprocess
import sys
import threading

import pytest

from feedline import FIFOQueue, Pipeline
from tests.reader.pipeline.helpers import failing_on, opaque, plain, resumed, state_after

SCRIPT = """
import json, sys
from feedline import Pipeline

pipeline = (
    Pipeline.range(20).shuffle(8)
    .random_map(lambda x, rng: 100 * x + rng.integers(100), **json.loads(sys.argv[1]))
    .batch(3).prefetch(2)
)
iterator = iter(pipeline)
if sys.argv[2:]:
    iterator.set_state(json.loads(sys.argv[2]))
else:
    next(iterator), next(iterator)
state = iterator.get_state()
print(json.dumps([state, [batch.tolist() for epoch in (iterator, pipeline) for batch in epoch]]))
"""


def test_a_new_process_goes_on_even_unseeded_and_on_other_workers():
    def run(*args):
        command = [sys.executable, "-c", SCRIPT, *map(json.dumps, args)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    state, rest = run({})
    assert len(rest) == 5 + 7
    assert run({"backend": "process", "num_parallel_calls": 2}, state) == [state, rest]


def test_the_state_ignores_what_was_read_ahead():
    ran_ahead = threading.Event()
    pipeline = opaque(6).map(lambda x: (x == 3 and ran_ahead.set()) or x).prefetch(2)
    with iter(pipeline) as iterator:
        assert next(iterator) == 0
        assert ran_ahead.wait(10)
        assert list(resumed(pipeline, iterator.get_state())) == [1, 2, 3, 4, 5]


def test_an_indexed_source_reads_nothing_again():
    read = []
    loaded = Pipeline.range(40).map(lambda x: read.append(x) or x)
    noisy = loaded.random_map(lambda x, rng: x, seed=0).prefetch(2).enumerate()
    pipeline = noisy.shuffle(16, seed=0).skip(2).shard(2, 1).batch(4)
    state = state_after(pipeline, 3)
    read.clear()
    assert [x for _, batch in resumed(pipeline, state) for x in batch] == read


def test_the_state_is_small_whatever_the_buffer():
    assert len(json.dumps(state_after(opaque(30_000).shuffle(10_000).batch(8), 50))) < 250


def test_an_interrupt_inside_a_batch_loses_nothing():
    interrupts = [KeyboardInterrupt]

    def interrupt_once(x):
        if x == 4 and interrupts:
            raise interrupts.pop()
        return x

    pipeline = Pipeline.range(6).map(interrupt_once).batch(3)
    iterator = iter(pipeline)
    next(iterator)
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    assert plain(resumed(pipeline, iterator.get_state())) == plain(iterator) == [[3, 4, 5]]


def test_the_state_after_an_error_is_before_the_bad_element():
    iterator = iter(Pipeline.range(4).map(failing_on(2)))
    with pytest.raises(ValueError, match="unreadable"):
        list(iterator)
    assert list(resumed(Pipeline.range(4).map(failing_on()), iterator.get_state())) == [2, 3]


@pytest.mark.parametrize(
    "other",
    [
        Pipeline.range(11).shuffle(4, seed=1).batch(2),
        Pipeline.range(10).shuffle(4, seed=2).batch(2),
        Pipeline.range(10).shuffle(4, seed=1).batch(3),
        Pipeline.range(10).batch(2),
    ],
)
def test_another_pipelines_state_is_refused(other):
    state = state_after(Pipeline.range(10).shuffle(4, seed=1).batch(2), 1)
    with pytest.raises(ValueError, match=r"Saved from: range\(0, 10\).shuffle\(4, seed=1\)"):
        iter(other).set_state(state)


@pytest.mark.parametrize("change", [{"version": 2}, {"extra": 1}, {"seeds": [[1, 2]]}])
def test_a_foreign_state_is_refused_and_changes_nothing(change):
    iterator = iter(Pipeline.range(3))
    next(iterator)
    with pytest.raises(ValueError, match="state"):
        iterator.set_state(iterator.get_state() | change)
    assert list(iterator) == [1, 2]


def test_a_generator_that_has_shrunk_is_an_error():
    with pytest.raises(ValueError, match="now has only 2"):
        next(resumed(opaque(2), state_after(opaque(5), 4)))


def test_a_queue_is_not_replayed_at_the_cost_of_its_elements():
    queue = FIFOQueue(5, int)
    queue.enqueue(0)
    pipeline = Pipeline.from_generator(queue)
    state = state_after(pipeline, 1)
    queue.enqueue(1)
    queue.close()
    with pytest.raises(ValueError, match="queue cannot be read again"):
        next(resumed(pipeline, state))
    assert list(pipeline) == [1]


@pytest.mark.parametrize("seeds", [3, [[1]], [["a", 1]]])
def test_damaged_seeds_are_refused(seeds):
    pipeline = Pipeline.range(3).shuffle(3)
    with pytest.raises(ValueError, match="get_state"):
        resumed(pipeline, {**state_after(pipeline, 1), "seeds": seeds})


@pytest.mark.parametrize("indexed", [True, False])
def test_rare_lengths_in_a_bucket_do_not_make_a_resume_read_the_epoch_again(indexed):
    generated, mapped = [], []

    def numbers():
        return (generated.append(x) or x for x in range(5000))

    def row(x):
        mapped.append(x)
        return [x] * (9 if x % 1000 == 3 else 1)

    source = Pipeline.range(5000) if indexed else Pipeline.from_generator(numbers)
    pipeline = source.map(row).bucket_by_sequence_length(len, [5], [8, 8])
    batches, state = plain(pipeline), state_after(pipeline, 620)
    generated.clear(), mapped.clear()
    assert plain(resumed(pipeline, state)) == batches[620:]
    assert len(mapped) < 150
    assert len(generated) < 5100
