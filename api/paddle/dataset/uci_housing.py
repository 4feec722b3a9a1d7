"""`paddle.dataset.uci_housing`: samples are 13 normalised features and a price, in float64."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedline.paddle.dataset._files import locate
from feedline.unsupported import unsupported_names

__all__ = ["feature_names", "fetch", "predict_reader", "test", "train"]

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
MD5 = "d4accdce7a25600298819f8e28e8d593"
feature_names = [
    *("CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE"),
    *("DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"),
]

_COLUMNS = len(feature_names) + 1
_TRAIN_SHARE = 0.8
_Table = NDArray[np.float64]
_Reader = Callable[[], Iterator[tuple[_Table, _Table]]]


def train() -> _Reader:
    """Return a reader of the first 80% of the rows."""
    return _reader(_splits()[0])


def test() -> _Reader:
    """Return a reader of the last 20% of the rows."""
    return _reader(_splits()[1])


def predict_reader() -> tuple[_Table]:
    """Return the features of the first test row."""
    return (_splits()[1][0, :-1],)


def fetch() -> str:
    """Download the file if it is missing, and return its path."""
    return locate("uci_housing", URL, MD5)


def _reader(table: _Table) -> _Reader:
    return lambda: ((row[:-1], row[-1:]) for row in table.copy())


def _splits() -> list[_Table]:
    table = _parse(fetch())
    features = table[:, :-1]
    spread = np.ptp(features, axis=0)
    features -= table.mean(axis=0)[:-1]
    features /= np.where(spread > 0, spread, 1)
    return np.split(table, [int(len(table) * _TRAIN_SHARE)])


def _parse(path: str) -> _Table:
    fix = f"  Fix: give each row {_COLUMNS} numbers, with spaces between them and no header."
    rows = []
    for number, line in enumerate(Path(path).read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (fields := line.split()):
            continue
        try:
            row = np.array(fields, np.float64)
            if len(row) != _COLUMNS or not np.isfinite(row).all():
                raise ValueError(f"found {np.isfinite(row).sum()} numbers")
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}.\n{fix}") from None
        rows.append(row)
    if not rows:
        raise ValueError(f"{path} is empty.\n{fix}")
    return np.stack(rows)


__getattr__ = unsupported_names(__name__)
