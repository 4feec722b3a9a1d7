"""Train on a folder of JPEGs for each class: interleaved, decoded in parallel, and fed to Fluid.

    python examples/image_folder.py [FOLDER]

Without a folder it draws three classes of striped pictures and learns those.
"""

import glob
import sys
import tempfile
from pathlib import Path

import numpy as np

from feedline import AUTOTUNE, Pipeline, decode_image, fluid

SIZE = 32


def files_of(label, folder):
    paths = Pipeline.list_files(f"{glob.escape(folder)}/*.jpg", seed=0)
    return paths.map(lambda path: (path, label))


def load(path, label):
    pixels = decode_image(path, SIZE).transpose(2, 0, 1)
    return pixels / np.float32(255) - 0.5, [label]


def batches(folders):
    # Taking turns between the classes mixes them, so a small shuffle buffer is enough.
    return (
        Pipeline.from_tensor_slices(folders)
        .enumerate()
        .interleave(files_of, cycle_length=len(folders), block_length=4)
        .map(load, num_parallel_calls=AUTOTUNE)
        .shuffle(100, seed=0)
        .batch(16)
    )


def train(root, epochs=4):
    folders = sorted(glob.glob(f"{glob.escape(str(root))}/*/"))
    if not folders:
        sys.exit(f"{root} has no subfolders. Expected one of JPEGs for each class.")
    image = fluid.data("image", [None, 3, SIZE, SIZE], "float32")
    label = fluid.data("label", [None, 1], "int64")
    reader = fluid.layers.create_py_reader_by_data(capacity=4, feed_list=[image, label])
    image, label = fluid.layers.read_file(reader)
    features = fluid.layers.conv2d(image, num_filters=8, filter_size=3, act="relu")
    features = fluid.layers.pool2d(features, pool_type="avg", pool_size=4, pool_stride=4)
    prediction = fluid.layers.fc(features, len(folders), act="softmax")
    accuracy = fluid.layers.accuracy(prediction, label)
    loss = fluid.layers.mean(fluid.layers.cross_entropy(prediction, label))
    fluid.optimizer.Adam(0.01).minimize(loss)

    pipeline = batches(folders)
    reader.decorate_tensor_provider(pipeline)
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    for epoch in range(1, epochs + 1):
        scores = [executor.run(fetch_list=[accuracy]) for _ in reader.epoch()]
        print(f"epoch {epoch}: training accuracy {np.mean(scores):.1%}")
    print(pipeline.stats())


def draw_stripes(root):
    from PIL import Image

    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:96, :128]
    for name, across in {"diagonal": rows + columns, "level": rows, "upright": columns}.items():
        Path(root, name).mkdir()
        for number in range(64):
            stripes = np.sin(across / rng.uniform(3, 5) + rng.uniform(0, 6))[..., np.newaxis] > 0
            pixels = stripes * rng.integers(100, 256, 3, "uint8")
            Image.fromarray(pixels).save(Path(root, name, f"{number}.jpg"))


if __name__ == "__main__":
    if sys.argv[1:]:
        train(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            draw_stripes(scratch)
            train(scratch)
