"""`paddle.dataset.movielens`: the MovieLens 1M ratings.

A sample is [user, gender, age, job, movie, [categories], [title words], [rating]].
"""

import codecs
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline.paddle.dataset._files import locate, reading
from feedline.unsupported import unsupported_names

__all__ = [
    "MovieInfo",
    "UserInfo",
    "age_table",
    "fetch",
    "get_movie_title_dict",
    "max_job_id",
    "max_movie_id",
    "max_user_id",
    "movie_categories",
    "movie_info",
    "test",
    "train",
    "user_info",
]

URL = "https://dataset.bj.bcebos.com/movielens%2Fml-1m.zip"
MD5 = "c4d9eecfca2ab87c1945afe126590906"
age_table = [1, 18, 25, 35, 45, 50, 56]

_T = TypeVar("_T")
_Reader = Callable[[], Iterator[list[Any]]]


class MovieInfo:
    """A movie's id, categories and title."""

    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index, self.categories, self.title = int(index), categories, title

    def value(self) -> list[Any]:
        """Return [id, [category ids], [title word ids]]."""
        return _catalogue(fetch()).encode(self)

    def __repr__(self) -> str:
        return f"<MovieInfo id({self.index}), title({self.title}), categories({self.categories})>"


class UserInfo:
    """A user's id, gender, place in `age_table` and job."""

    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        self.index, self.is_male = int(index), gender == "M"
        self.age, self.job_id = age_table.index(int(age)), int(job_id)

    def value(self) -> list[int]:
        """Return [id, 0 if male else 1, age group, job]."""
        return [self.index, int(not self.is_male), self.age, self.job_id]

    def __repr__(self) -> str:
        gender, age = "M" if self.is_male else "F", age_table[self.age]
        return f"<UserInfo id({self.index}), gender({gender}), age({age}), job({self.job_id})>"


def train(rand_seed: int = 0, test_ratio: float = 0.1) -> _Reader:
    """Return a reader of the ratings that a seeded draw leaves for training."""
    return functools.partial(_ratings, rand_seed, test_ratio, for_test=False)


def test(rand_seed: int = 0, test_ratio: float = 0.1) -> _Reader:
    """Return a reader of the ratings that the same draw holds out."""
    return functools.partial(_ratings, rand_seed, test_ratio, for_test=True)


def movie_info() -> dict[int, MovieInfo]:
    """Return the movies by id."""
    return _catalogue(fetch()).movies


def user_info() -> dict[int, UserInfo]:
    """Return the users by id."""
    return _catalogue(fetch()).users


def get_movie_title_dict() -> dict[str, int]:
    """Return the id of each word of a title, in lower case."""
    return _catalogue(fetch()).title_words


def movie_categories() -> dict[str, int]:
    """Return the id of each category."""
    return _catalogue(fetch()).categories


def max_movie_id() -> int:
    """Return the highest movie id."""
    return max(movie_info())


def max_user_id() -> int:
    """Return the highest user id."""
    return max(user_info())


def max_job_id() -> int:
    """Return the highest job id."""
    return max(user.job_id for user in user_info().values())


def fetch() -> str:
    """Download the archive if it is missing, and return its path."""
    return locate("movielens", URL, MD5)


class _Catalogue(NamedTuple):
    movies: dict[int, MovieInfo]
    users: dict[int, UserInfo]
    categories: dict[str, int]
    title_words: dict[str, int]

    def encode(self, movie: MovieInfo) -> list[Any]:
        words = [self.title_words[word] for word in movie.title.lower().split()]
        return [movie.index, [self.categories[name] for name in movie.categories], words]


@functools.lru_cache(maxsize=1)
def _catalogue(path: str) -> _Catalogue:
    def movie(index: str, title: str, categories: str) -> MovieInfo:
        return MovieInfo(index, categories.split("|"), re.sub(r"\(\d+\)$", "", title))

    def user(index: str, gender: str, age: str, job: str, postcode: str) -> UserInfo:
        return UserInfo(index, gender, age, job)

    movies = list(_rows(path, "movies.dat", movie))
    return _Catalogue(
        {each.index: each for each in movies},
        {each.index: each for each in _rows(path, "users.dat", user)},
        _numbered(name for each in movies for name in each.categories),
        _numbered(word for each in movies for word in each.title.lower().split()),
    )


def _numbered(names: Iterable[str]) -> dict[str, int]:
    # Sorted, so that an id means the same in the process that loads a model as in its trainer.
    return {name: number for number, name in enumerate(sorted(set(names)))}


def _ratings(seed: int, test_ratio: float, for_test: bool) -> Iterator[list[Any]]:
    path = fetch()
    catalogue, draw = _catalogue(path), np.random.RandomState(seed).random_sample

    def sample(user: str, movie: str, stars: str, time: str) -> list[Any] | None:
        if (draw() < test_ratio) != for_test:
            return None
        about_movie = catalogue.encode(catalogue.movies[int(movie)])
        return [*catalogue.users[int(user)].value(), *about_movie, [float(stars) * 2 - 5]]

    return filter(None, _rows(path, "ratings.dat", sample))


def _rows(path: str, table: str, parse: Callable[..., _T]) -> Iterator[_T]:
    """Call `parse` with the fields of each line of one of the archive's tables."""
    import zipfile

    with (
        reading(path, zipfile.BadZipFile, KeyError),
        zipfile.ZipFile(path) as archive,
        archive.open(f"ml-1m/{table}") as lines,
    ):
        for number, raw in enumerate(lines, 1):
            if not (line := raw.removeprefix(codecs.BOM_UTF8).decode("latin-1").strip()):
                continue
            try:
                row = parse(*line.split("::"))
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(
                    f"{table} in {path}, line {number}: {line!r} is not a valid row.\n"
                    "  Fix: check its fields, and that the ids it uses exist."
                ) from error
            yield row


__getattr__ = unsupported_names(__name__)
