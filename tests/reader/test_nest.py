from collections import namedtuple

from feedline.reader.nest import flatten, map_leaves

Pair = namedtuple("Pair", "left right")


def test_containers_keep_their_kind():
    doubled = map_leaves(lambda x: 2 * x, {"a": (1, [2]), "b": Pair(3, "x")})
    assert doubled == {"a": (2, [4]), "b": (6, "xx")}
    assert type(doubled["b"]) is Pair


def test_flatten_visits_leaves_in_order():
    assert flatten(({"z": 1, "a": [2, ()]}, b"34")) == [1, 2, b"34"]
    assert flatten(None) == [None]
