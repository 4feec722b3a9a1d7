import json

import pytest

from feedline import Pipeline
from feedline.reader.feeding import FeedReader, Slot


@pytest.mark.parametrize("use_multiprocess", [False, True])
def test_a_reader_resumes_its_pipeline_and_the_epoch_after(use_multiprocess):
    def new_reader():
        slots = [Slot("x", (-1,), "int64")]
        reader = FeedReader(slots, 2, name="reader", use_multiprocess=use_multiprocess)
        reader.set_sample_lists(Pipeline.range(12).shuffle(12).map(lambda x: (x,), 2).batch(3))
        return reader

    def two_epochs(reader):
        for _ in range(2):
            for _ in reader.steps():
                yield reader.take().arrays[0].tolist(), json.dumps(reader.get_state())

    batches, states = zip(*two_epochs(new_reader()), strict=True)
    assert batches[:4] != batches[4:]
    resumed = new_reader()
    resumed.set_state(json.loads(states[1]))
    assert tuple(batch for batch, _ in two_epochs(resumed)) == batches[2:]
