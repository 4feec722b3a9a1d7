"""Small made-up datasets, in the formats and archive layouts of the real ones."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np

from tests.reader.formats.test_idx import idx_bytes

WORDS = ["the", "a", "<unk>", "N", "it's", "Good!", "bad,", "<br", "café", "rare", "rarer"]


def write_all(root):
    rng = np.random.RandomState(0)
    for write in [mnist, uci_housing, cifar, imikolov, imdb, movielens, conll05, wmt14, wmt16]:
        (root / write.__name__).mkdir()
        write(root / write.__name__, rng)


def mnist(folder, rng):
    for split, count in [("train", 600), ("t10k", 100)]:
        for name, shape, top in [("images-idx3", (count, 28, 28), 256), ("labels-idx1", count, 10)]:
            content = idx_bytes(rng.randint(top, size=shape).astype("uint8"))
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(content, 1))


def uci_housing(folder, rng):
    np.savetxt(folder / "housing.data", rng.rand(41, 14) * 100, fmt="%9.4f")


def cifar(folder, rng):
    def batch(*label_keys):
        labels = {key: rng.randint(10, size=4).tolist() for key in label_keys}
        pixels = rng.randint(256, size=(4, 3072)).astype("uint8")
        # Protocol 2 spells names out, so this gives the name that the real files use.
        return pickle.dumps({b"data": pixels, **labels}, 2).replace(b"numpy._core", b"numpy.core")

    ten = {name: batch(b"labels") for name in ["data_batch_2", "test_batch", "data_batch_1"]}
    write_tar(folder / "cifar-10-python.tar.gz", "cifar-10-batches-py", ten)
    hundred = {name: batch(b"coarse_labels", b"fine_labels") for name in ["train", "test"]}
    write_tar(folder / "cifar-100-python.tar.gz", "cifar-100-python", hundred)


def imikolov(folder, rng):
    def text(lines):
        return b"".join(b" %s \n" % sentence(rng, 9) for _ in range(lines))

    files = {"ptb.train.txt": text(60), "ptb.valid.txt": text(15)}
    write_tar(folder / "simple-examples.tgz", "./simple-examples/data", files)


def imdb(folder, rng):
    parts = ["test/neg", "test/pos", "train/neg", "train/pos", "train/unsup"]
    files = {f"{part}/{i}_7.txt": sentence(rng, 200) for part in parts for i in range(5)}
    write_tar(folder / "aclImdb_v1.tar.gz", "aclImdb", files)


def movielens(folder, rng):
    movies = (
        "1::A Tale (1995)::Drama|Comedy\n7::Été (The Tale) (2001)::Drama\n3::B: C (1980)::War\n"
    )
    users = "1::F::1::10::48067\n5::M::56::16::70072\n2::M::25::0::55117-12\n"
    ratings = "".join(
        f"{rng.choice([1, 2, 5])}::{rng.choice([1, 3, 7])}::{rng.randint(1, 6)}::978300760\n"
        for _ in range(50)
    )
    with zipfile.ZipFile(folder / "ml-1m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"movies": movies, "users": users, "ratings": ratings}.items():
            archive.writestr(f"ml-1m/{name}.dat", text.encode("latin-1"))


def conll05(folder, rng):
    lists = {"word": "<unk> bos eos cats", "verb": "eat", "target": "O I-V B-V B-A0 I-A0"}
    for name, words in lists.items():
        (folder / f"{name}Dict.txt").write_text(words.replace(" ", "\n"))
    write_roles(folder, "big\ncats\neat\n\n", "- (A0*\n- *)\neat (V*)\n\n")


def write_roles(folder, words, props):
    texts = {"words": words, "props": props}
    files = {f"{k}/test.wsj.{k}.gz": gzip.compress(text.encode()) for k, text in texts.items()}
    write_tar(folder / "conll05st-tests.tar.gz", "conll05st-release/test.wsj", files)


def wmt14(folder, rng):
    marks = b"<s>\n<e>\n<unk>\n"
    files = {"src.dict": marks + b"le\n", "trg.dict": marks + b"the\n", "train/train": b"le\tthe\n"}
    write_tar(folder / "wmt14.tgz", "wmt14", files)


def wmt16(folder, rng):
    write_tar(folder / "wmt16.tar.gz", "wmt16", {"train": b"a cat cat\teine Katze\n"})


def sentence(rng, longest):
    return " ".join(
        WORDS[i % len(WORDS)] for i in rng.geometric(0.25, rng.randint(longest))
    ).encode()


def write_tar(path, top, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
