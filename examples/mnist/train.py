"""Train LeNet on handwritten digits, save it, and classify a digit with the saved model."""

import argparse
import random
import time
from pathlib import Path

from tqdm import tqdm

import feedline
from feedline import fluid, paddle

layers, mnist = fluid.layers, paddle.dataset.mnist


def lenet(batches, name):
    """Add a reader of `batches` and the network to the default program."""
    fields = [fluid.data("image", [None, 1, 28, 28]), fluid.data("label", [None, 1], "int64")]
    reader = layers.create_py_reader_by_data(capacity=16, feed_list=fields, name=name)
    reader.decorate_paddle_reader(batches)
    image, label = layers.read_file(reader)
    features = image
    for filters in (20, 50):
        features = layers.conv2d(features, filters, filter_size=5)
        features = layers.relu(layers.pool2d(features, pool_size=2, pool_stride=2))
    return reader, image, label, layers.fc(features, size=10, act="softmax")


def run_epoch(exe, program, reader, fetch_list):
    """Yield each step's results, while a background thread prepares the next batches."""
    reader.start()
    try:
        while True:
            yield exe.run(program, fetch_list=fetch_list)
    except fluid.core.EOFException:
        reader.reset()


def main(args):
    # Under mpiexec, the processes shuffle alike and share the batches. Alone, this changes nothing.
    group = feedline.distributed.init()
    random.seed(0)
    train_set = mnist.train() if args.full else read_digits(args.data, "train")
    test_set = mnist.test() if args.full else read_digits(args.data, "t10k")
    batches = paddle.batch(paddle.reader.shuffle(train_set, 5000), args.batch_size)
    batches = fluid.contrib.reader.distributed_batch_reader(batches)

    # Each guard numbers the layers from zero, so the two programs share their parameters.
    train, test = fluid.Program(), fluid.Program()
    with fluid.program_guard(train), fluid.unique_name.guard():
        train_reader, _, label, guess = lenet(batches, "train")
        loss = layers.mean(layers.cross_entropy(guess, label))
        fluid.optimizer.Adam(learning_rate=2e-3).minimize(loss)
    with fluid.program_guard(test), fluid.unique_name.guard():
        test_reader, image, test_label, test_guess = lenet(paddle.batch(test_set, 250), "test")

    exe = fluid.Executor(fluid.CUDAPlace(group.local_rank) if args.cuda else fluid.CPUPlace())
    exe.run(fluid.default_startup_program())  # gives the parameters their first values
    train = fluid.CompiledProgram(train).with_data_parallel(loss.name, places=exe.place)

    for epoch in range(1, args.epochs + 1):
        began, samples = time.perf_counter(), 0
        with tqdm(desc=f"epoch {epoch}", unit=" samples", leave=False, disable=group.rank) as bar:
            for value, labels in run_epoch(exe, train, train_reader, [loss, label]):
                samples += len(labels)
                bar.set_postfix(loss=float(value), refresh=False)
                bar.update(len(labels))
        speed = group.sum(samples) / (time.perf_counter() - began)

        if group.rank == 0:
            hits = []
            for scores, labels in run_epoch(exe, test, test_reader, [test_guess, test_label]):
                hits.extend(scores.argmax(1) == labels[:, 0])
            accuracy = sum(hits) / len(hits)
            print(f"epoch {epoch}: test accuracy {accuracy:.1%}, {speed:,.0f} samples/s")

    if group.rank == 0:
        fluid.io.save_inference_model(args.save, [image.name], [test_guess], exe, test)
        classify(exe, args.save, *next(test_set()))


def classify(exe, folder, pixels, label):
    """Load the saved model, draw a digit and say what the model makes of it."""
    program, (name,), outputs = fluid.io.load_inference_model(folder, exe)
    (scores,) = exe.run(program, {name: pixels.reshape(1, 1, 28, 28)}, outputs)
    for row in pixels.reshape(28, 28)[::2]:
        print("".join("#" if pixel > 0 else " " for pixel in row))
    print(f"{folder} reads {scores.argmax()} ({scores.max():.0%}); the label is {label}.")


def read_digits(folder, part):
    """A reader of (pixels, label) from a pair of IDX files, gzipped or not."""
    images, labels = (sorted(folder.glob(f"{part}-{kind}*")) for kind in ("images", "labels"))
    if not (images and labels):
        raise SystemExit(f"{folder} needs {part}-images-idx3-ubyte and {part}-labels-idx1-ubyte.")
    return mnist.reader_creator(images[0], labels[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    digits = Path(__file__).with_name("digits")
    parser.add_argument("--data", type=Path, default=digits, help="a folder of four IDX files")
    parser.add_argument("--full", action="store_true", help="use all of MNIST, downloading it once")
    parser.add_argument("--cuda", action="store_true", help="train on a GPU")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--save", default="mnist_model", help="the folder for the trained model")
    main(parser.parse_args())
