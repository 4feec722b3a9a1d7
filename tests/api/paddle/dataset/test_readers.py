import gzip
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from feedline.paddle.dataset import (
    cifar,
    conll05,
    imdb,
    imikolov,
    mnist,
    movielens,
    uci_housing,
    wmt14,
    wmt16,
)
from tests.api.paddle.dataset import small_files
from tests.reader.formats.test_idx import idx_bytes

IMAGES, LABELS = "mnist/train-images-idx3-ubyte.gz", "mnist/train-labels-idx1-ubyte.gz"
READERS = {
    IMAGES: mnist.train,
    "uci_housing/housing.data": uci_housing.train,
    "cifar/cifar-10-python.tar.gz": cifar.train10,
    "imikolov/simple-examples.tgz": lambda: imikolov.train({"<unk>": 0}, 3),
    "imdb/aclImdb_v1.tar.gz": lambda: imdb.train({"<unk>": 0}),
    "movielens/ml-1m.zip": movielens.train,
    "conll05/conll05st-tests.tar.gz": conll05.test,
    "wmt14/wmt14.tgz": lambda: wmt14.train(4),
    "wmt16/wmt16.tar.gz": lambda: wmt16.train(4, 4),
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    small_files.write_all(tmp_path)
    monkeypatch.setenv("FEEDLINE_DATA", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("file", READERS)
def test_a_truncated_file_is_named(data, file):
    os.truncate(data / file, (data / file).stat().st_size - 30)
    with pytest.raises(ValueError, match=Path(file).name):
        list(READERS[file]()())


@pytest.mark.parametrize("file", READERS)
def test_a_missing_file_is_asked_for_and_never_replaced(data, file):
    (data / file).unlink()
    with pytest.raises(FileNotFoundError, match=f"put {Path(file).name}"):
        list(READERS[file]()())


@pytest.mark.parametrize("file", READERS)
def test_editing_a_sample_does_not_reach_the_next_epoch(data, file):
    reader = READERS[file]()
    first = list(reader())
    before = pickle.dumps(first)
    for sample in first:
        for field in sample:
            if isinstance(field, list | np.ndarray):
                field[:] = [9] * len(field)
    np.testing.assert_equal(list(reader()), pickle.loads(before))


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte", "train-images.idx3-ubyte"])
def test_mnist_finds_unzipped_files(data, name):
    expected = list(mnist.train()())
    (data / "mnist" / name).write_bytes(gzip.decompress((data / IMAGES).read_bytes()))
    (data / IMAGES).unlink()
    np.testing.assert_equal(list(mnist.train()()), expected)


def test_mnist_sees_new_files_of_any_size_at_the_next_epoch(data):
    reader = mnist.train()
    assert len(list(reader())) == 600
    (data / IMAGES).write_bytes(idx_bytes(np.array([[[0, 255]]], "uint8")))
    (data / LABELS).write_bytes(idx_bytes(np.array([42], "uint8")))
    np.testing.assert_equal(list(reader()), [(np.array([-1, 1]), 42)])


def test_mnist_names_swapped_and_unpaired_files(data):
    with pytest.raises(ValueError, match=r"labels-idx1-ubyte\.gz should hold images"):
        mnist.reader_creator(data / LABELS, data / IMAGES, 100)()
    shutil.copy(data / LABELS.replace("train", "t10k"), data / LABELS)
    with pytest.raises(ValueError, match=r"has 600 images, but .* has 100 labels"):
        mnist.train()()


def test_housing_reads_a_file_saved_on_windows(data):
    expected, path = list(uci_housing.test()()), data / "uci_housing/housing.data"
    path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_equal(list(uci_housing.test()()), expected)


def test_cifar_never_runs_a_pickles_code(data):
    hostile = {"data_batch_1": b"cos\ngetcwd\n)R."}
    small_files.write_tar(data / "cifar/cifar-10-python.tar.gz", "cifar", hostile)
    with pytest.raises(ValueError, match=r"data_batch_1 in .*would call os\.getcwd"):
        next(cifar.train10()())


def test_cycling_over_the_wrong_archive_is_an_error_and_not_a_hang(data):
    with pytest.raises(ValueError, match="holds no 'data_batch' file"):
        next(cifar.reader_creator(data / "cifar/cifar-100-python.tar.gz", "data_batch", True)())


def test_movielens_ids_are_stable_and_the_global_generator_is_left_alone(data):
    state = np.random.get_state()
    list(movielens.train()())
    np.testing.assert_equal(np.random.get_state(), state)
    assert movielens.movie_categories() == {"Comedy": 0, "Drama": 1, "War": 2}


def test_movielens_names_a_bad_row(data):
    with zipfile.ZipFile(data / "movielens/ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/movies.dat", "1::A (1990)::War\n2::B (1991)\n")
    with pytest.raises(ValueError, match=r"movies\.dat in .*, line 2: '2::B"):
        movielens.max_movie_id()


def test_conll05_numbers_labels_in_the_order_of_their_file(data):
    assert conll05.get_dict()[2] == {"B-V": 0, "I-V": 1, "B-A0": 2, "I-A0": 3, "O": 4}


def test_conll05_loads_dictionaries_of_ones_own(tmp_path):
    (path := tmp_path / "tags").write_text("O\nI-A1\nB-A1\n")
    assert conll05.load_dict(str(path)) == {"O": 0, "I-A1": 1, "B-A1": 2}
    assert conll05.load_label_dict(str(path)) == {"B-A1": 0, "I-A1": 1, "O": 2}


@pytest.mark.parametrize(
    ("props", "cause"),
    [("eat (V\n", "is no label"), ("eat (V*)\n- *\n", "is damaged"), ("run (V*)\n", "lack ..run")],
)
def test_conll05_names_what_is_wrong_with_a_sentence(data, props, cause):
    small_files.write_roles(data / "conll05", "eat\n", props)
    with pytest.raises(ValueError, match=cause):
        list(conll05.test()())


def test_wmt16_prefers_a_whole_dictionary_that_paddle_left(data):
    assert wmt16.get_dict("en", 4, reverse=True)[3] == "cat"
    (data / "wmt16/en_4.dict").write_text("<s>\n<e>\n<unk>\na\n")
    (data / "wmt16/de_4.dict").write_text("<s>\n<e>\n")
    assert list(wmt16.train(4, 4)()) == [([0, 3, 2, 2, 1], [0, 3, 2], [3, 2, 1])]
