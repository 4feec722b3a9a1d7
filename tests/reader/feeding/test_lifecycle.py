"""A reader under any order of calls, against a model that is only a list."""

import warnings

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, Slot


class SourceBroke(Exception):
    pass


class Lifecycle(RuleBasedStateMachine):
    @initialize(capacity=st.integers(1, 4), drop_last=st.booleans())
    def create(self, capacity, drop_last):
        slot = Slot("x", (-1, 1), np.dtype("int64"))
        self.reader = FeedReader([slot], capacity, name="r", drop_last=drop_last, timeout=20)
        self.source = None  # the values and the ending that the next start() will give
        self.left = self.ending = None  # of the running epoch
        self.sources = 0

    @rule(
        count=st.integers(0, 7),
        ending=st.sampled_from([EOFException, EOFException, SourceBroke, ValueError]),
        form=st.sampled_from(["samples", "lists", "arrays"]),
    )
    def decorate(self, count, ending, form):
        self.sources += 1
        values = [100 * self.sources + i for i in range(count)]

        def source():
            for value in values + [None] * (ending is ValueError):
                yield {"samples": (value,), "lists": [(value,)], "arrays": [[value]]}[form]
            if ending is SourceBroke:
                raise SourceBroke

        if form == "samples":
            self.reader.set_samples(source, 1, drop_last=False)
        else:
            (self.reader.set_sample_lists if form == "lists" else self.reader.set_batches)(source)
        self.source = values, ending

    @rule()
    def start(self):
        if self.left is None and self.source is not None:
            self.reader.start()
            self.left, self.ending = list(self.source[0]), self.source[1]
        else:
            with pytest.raises(RuntimeError, match="no source" if self.left is None else "twice"):
                self.reader.start()

    @precondition(lambda self: self.left is None)
    @rule()
    def run_too_early(self):
        with pytest.raises(RuntimeError, match=r"Call start\(\)"):
            self.reader.take()

    @precondition(lambda self: self.left is not None)
    @rule(places=st.integers(1, 3), steps=st.integers(1, 4))
    def run(self, places, steps):
        for _ in range(steps):
            keeps_tail = self.ending is EOFException and not self.reader.drop_last
            if len(self.left) >= places or (self.left and keeps_tail):
                assert self.take(places) == self.left[:places]
                del self.left[:places]
            else:
                with pytest.raises(self.ending), warnings.catch_warnings(action="ignore"):
                    self.take(places)

    def take(self, places):
        return [batch.arrays[0].item() for batch in self.reader.take_round(places)]

    @rule()
    def reset(self):
        self.reader.reset()
        self.left = None
        assert self.reader.size() == 0

    def teardown(self):
        if hasattr(self, "reader"):
            self.reader.reset()


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(
    max_examples=60, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
