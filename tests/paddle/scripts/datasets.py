"""Prints, as JSON, a digest of what each dataset reader yields from the files under a folder.

Usage: datasets.py FOLDER
"""

import hashlib
import itertools
import json
import os
import re
import sys

import numpy as np
import paddle
from paddle.dataset import cifar, common, imdb, imikolov, mnist, movielens, uci_housing


def plain(value):
    if isinstance(value, np.ndarray):
        return [value.dtype.name, value.shape, value.tobytes()]
    return type(value)(map(plain, value)) if isinstance(value, (list, tuple)) else value


def digest(values):
    values = [plain(value) for value in values]
    return [len(values), hashlib.sha256(repr(values).encode()).hexdigest()[:16]]


def with_names(sample):
    """Paddle numbers categories and title words in an order that changes with each process."""
    for position, ids in enumerate(
        [movielens.movie_categories(), movielens.get_movie_title_dict()]
    ):
        names = {number: name for name, number in ids.items()}
        sample[5 + position] = [names[number] for number in sample[5 + position]]
    return sample


def local_file(url, module_name, md5sum):
    return os.path.join(sys.argv[1], module_name, re.split("/|%2F", url)[-1])


os.environ["FEEDLINE_DATA"] = sys.argv[1]
if paddle.__name__ == "paddle":
    common.download = local_file
    uci_housing.feature_range = lambda *limits: None  # it draws a chart

ptb = imikolov.build_dict(min_word_freq=3)
reviews = imdb.word_dict()
outputs = {
    "mnist.train": mnist.train()(),
    "mnist.test": mnist.test()(),
    "uci_housing.train": uci_housing.train()(),
    "uci_housing.test": uci_housing.test()(),
    "uci_housing.predict_reader": uci_housing.predict_reader(),
    "cifar.train10": cifar.train10()(),
    "cifar.test10 cycling": itertools.islice(cifar.test10(cycle=True)(), 9),
    "cifar.train100": cifar.train100()(),
    "cifar.test100": cifar.test100()(),
    "imikolov.build_dict": ptb.items(),
    "imikolov.train": imikolov.train(ptb, 5)(),
    "imikolov.test sequences": imikolov.test(ptb, -1, imikolov.DataType.SEQ)(),
    "imikolov.train short sequences": imikolov.train(ptb, 4, imikolov.DataType.SEQ)(),
    "imdb.word_dict": reviews.items(),
    "imdb.build_dict": imdb.build_dict(re.compile("aclImdb/test/neg"), 2).items(),
    "imdb.train": imdb.train(reviews)(),
    "imdb.test": imdb.test(reviews)(),
    "movielens.train": map(with_names, movielens.train()()),
    "movielens.test": map(with_names, movielens.test(rand_seed=3, test_ratio=0.4)()),
    "movielens limits": [movielens.max_movie_id(), movielens.max_user_id(), movielens.max_job_id()],
    "movielens.user_info": [[str(user), user.value()] for user in movielens.user_info().values()],
    "movielens.movie_info": map(str, movielens.movie_info().values()),
}
print(json.dumps({name: digest(values) for name, values in outputs.items()}))
