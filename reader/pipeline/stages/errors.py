"""ignore_errors: the stage where bad elements end."""

import warnings
from dataclasses import replace

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage


class IgnoreErrors(Stage):
    """A shard that must stay as long as the others makes up its losses from its own start."""

    follows_data = varies_length = True

    def __init__(self, parent: Stage, max_errors: int | None, log_warning: bool) -> None:
        share = parent.share
        keeps_length = parent.size == ENDLESS or (share and share.even and share.shards > 1)
        super().__init__("ignore_errors", parent, size=parent.size if keeps_length else None)
        self._max_errors, self._log_warning = max_errors, log_warning

    def read(self, run: Run, start: Position) -> Items:
        delivered, skipped, refilling, before = start or (0, 0, False, None)
        gauges, tolerant = run.gauges_of(self), replace(run, tolerant=True)
        gauges.skipped += skipped
        while not (refilling and delivered == self.size):
            for element, position in tolerant.open(self.parent, before):
                if type(element) is not Failed:
                    delivered += 1
                    yield element, (delivered, skipped, refilling, position)
                    if refilling and delivered == self.size:
                        return
                elif not refilling:
                    skipped += 1
                    self._skip(element.error, skipped)
                    gauges.skipped += 1
            if not isinstance(self.size, int) or delivered >= self.size:
                return
            if not delivered:
                raise RuntimeError(
                    "Every element of this shard is bad, so it cannot take as many steps as the "
                    "others. See why with ignore_errors(log_warning=True)."
                )
            refilling, before = True, None

    def check(self, position: Position) -> None:
        delivered, skipped, refilling, before = positions.fields(position, 4)
        positions.number(delivered, 1, self.size)
        positions.number(skipped)
        positions.flag(refilling)
        positions.expect(isinstance(self.size, int) or not refilling, "false", refilling)
        self.parent.check(before)

    def _skip(self, error: BaseException, count: int) -> None:
        if self._max_errors is not None and count > self._max_errors:
            error.add_note(
                f"ignore_errors() has already skipped {self._max_errors} elements in this pass. "
                "Repair the data, or raise max_errors."
            )
            raise error
        if self._log_warning:
            text = " ".join([repr(error), *getattr(error, "__notes__", ())])
            warnings.warn(f"Skipped bad element {count}: {text}", RuntimeWarning, stacklevel=1)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position[-1])
