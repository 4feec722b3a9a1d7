"""The conll05, wmt14 and wmt16 readers on made-up files, and measures summed over batches."""

import gzip
import io
import json
import os
import tarfile
import tempfile

import numpy as np
import paddle.fluid as fluid
from paddle.dataset import common, conll05, wmt14, wmt16

os.environ.pop("FEEDLINE_DATA", None)
home = tempfile.TemporaryDirectory()
common.DATA_HOME, folder = home.name, os.path.join(home.name, "wmt16")
os.mkdir(folder)
common.download = lambda url, *_: os.path.join(folder, url.replace("%2F", "/").split("/")[-1])


def archive(name, files):
    with tarfile.open(os.path.join(folder, name), "w:gz") as tar:
        for member, text in files.items():
            content = gzip.compress(text.encode()) if member.endswith(".gz") else text.encode()
            info = tarfile.TarInfo(member)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def datasets():
    lists = {"word": "? bos eos cats eat", "verb": "eat like", "target": "B-A0 I-A0 B-V B-R-A1 O"}
    for name, words in lists.items():
        with open(os.path.join(folder, name + "Dict.txt"), "w") as file:
            file.write(words.replace(" ", "\n"))
    member = "conll05st-release/test.wsj/{0}/test.wsj.{0}.gz".format
    props = "- (A0* *|- * (A0*)|- *) *|like (V*) *|- (R-A1*) *|eat * (V*)||-||eat (V*)||"
    words = "big|old|cats|like|to|eat||hm||eat||"
    roles = {member("words"): words.replace("|", "\n"), member("props"): props.replace("|", "\n")}
    archive("conll05st-tests.tar.gz", roles)
    labels = {number: label for label, number in conll05.get_dict()[2].items()}
    lines = "b a a\tü x\nno pair\nc b d\ty y x\n" + "a " * 79 + "\tx\n" + "a " * 78 + "\tz\n"
    marks = "<s>\n<e>\n<unk>\n"
    lists = {"w/src.dict": marks + "a\nb\nc\n", "w/trg.dict": marks + "ü\nx\n"}
    archive("wmt14.tgz", dict(lists, **{"w/train/train": lines, "w/gen/gen": "c\tx\n"}))
    archive("wmt16.tar.gz", {"wmt16/train": lines, "wmt16/val": "d c\tz y\n"})
    return {
        "conll05": [[each[:8], [labels[n] for n in each[8]]] for each in conll05.test()()],
        "wmt14": [list(wmt14.train(5)()), list(wmt14.gen(9)()), wmt14.get_dict(4)],
        "wmt16": [list(wmt16.train(6, 5)())[:2], list(wmt16.validation(5, 6, "de")())],
        "wmt16_words": wmt16.get_dict("en", 6),
    }


def measures():
    found, label = (fluid.data(name, [None, 1], "int64", 1) for name in ("found", "label"))
    chunks = fluid.evaluator.ChunkEvaluator(found, label, "IOB", 1)
    distance = fluid.evaluator.EditDistance(found, label, ignored_tokens=[7])
    counts = fluid.layers.chunk_eval(found, label, "IOB", 1)[3:]
    distances = fluid.layers.edit_distance(found, label)
    on_host = fluid.metrics.ChunkEvaluator(), fluid.metrics.EditDistance("distance")
    exe, rng, seen = fluid.Executor(fluid.CPUPlace()), np.random.RandomState(1), []
    exe.run(fluid.default_startup_program())
    for _ in range(2):
        chunks.reset(exe)
        distance.reset(exe)
        for _ in range(3):
            feed = {
                name: fluid.create_lod_tensor(rng.randint(3, size=(9, 1)), [[1, 7, 1]], fluid.CPUPlace())
                for name in ("found", "label")
            }
            fetches = [*counts, *distances, *chunks.metrics, *distance.metrics]
            values = exe.run(feed=feed, fetch_list=fetches)
            on_host[0].update(*values[:3])
            on_host[1].update(*values[3:5])
        seen.append([values[5:], chunks.eval(exe), distance.eval(exe), [m.eval() for m in on_host]])
    return {"seen": seen, "states": [var.name for var in chunks.states + distance.states]}


print(json.dumps({"datasets": datasets(), "measures": measures()}, default=lambda array: array.tolist()))
home.cleanup()
