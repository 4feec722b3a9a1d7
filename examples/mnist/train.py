"""Train LeNet on handwritten digits, save it, and classify a digit with the saved model."""

import argparse
import random
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import feedline
from feedline import fluid, paddle

layers, mnist = fluid.layers, paddle.dataset.mnist


def lenet(image):
    for filters in (20, 50):
        image = fluid.nets.simple_img_conv_pool(
            image, filters, filter_size=5, pool_size=2, pool_stride=2, act="relu"
        )
    return layers.fc(image, size=10, act="softmax")


def build(program, name, batches):
    """Add a reader and the network to a program. Both programs get the same parameters."""
    with fluid.program_guard(program), fluid.unique_name.guard():
        slots = [fluid.data("image", [None, 1, 28, 28]), fluid.data("label", [None, 1], "int64")]
        reader = layers.create_py_reader_by_data(capacity=16, feed_list=slots, name=name)
        reader.decorate_paddle_reader(batches)
        image, label = layers.read_file(reader)
        return reader, image, label, lenet(image)


def epoch(exe, program, reader, fetch_list):
    """One pass over a reader: start, run until EOFException, reset."""
    reader.start()
    try:
        while True:
            yield exe.run(program, fetch_list=fetch_list)
    except fluid.core.EOFException:
        reader.reset()


def main(args):
    group = feedline.distributed.init()  # a group of one, unless started by mpiexec
    train_set, test_set = digits(args)
    share = fluid.contrib.reader.distributed_batch_reader
    random.seed(0)  # all ranks shuffle alike, and each takes its share of the batches
    train_batches = share(paddle.batch(paddle.reader.shuffle(train_set, 5000), args.batch_size))
    test_batches = paddle.batch(list(test_set())[group.rank :: group.size].__iter__, 250)

    train, test = fluid.Program(), fluid.Program()
    train_reader, _, train_label, train_guess = build(train, "train", train_batches)
    with fluid.program_guard(train):
        loss = layers.mean(layers.cross_entropy(train_guess, train_label))
        fluid.optimizer.Adam(learning_rate=2e-3).minimize(loss)
    test_reader, image, label, guess = build(test, "test", test_batches)

    exe = fluid.Executor(fluid.CUDAPlace(group.local_rank) if args.cuda else fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    train = fluid.CompiledProgram(train).with_data_parallel(loss.name, places=exe.place)

    for number in range(1, args.epochs + 1):
        began = time.perf_counter()
        with tqdm(desc=f"epoch {number}", unit=" samples", leave=False, disable=group.rank) as bar:
            seen = 0
            for value, labels in epoch(exe, train, train_reader, [loss, train_label]):
                seen += len(labels)
                bar.set_postfix(loss=f"{float(value):.3f}", refresh=False)
                bar.update(len(labels))
        speed = group.sum(seen) / (time.perf_counter() - began)

        steps = epoch(exe, test, test_reader, [guess, label])
        hits = np.concatenate([scores.argmax(1) == truth[:, 0] for scores, truth in steps])
        accuracy = group.sum(hits.sum()) / group.sum(len(hits))
        if group.rank == 0:
            print(f"epoch {number}: test accuracy {accuracy:.1%}, {speed:,.0f} samples/s")

    if group.rank == 0:
        fluid.io.save_inference_model(args.save, [image.name], [guess], exe, test)
        classify(exe, args.save, *next(test_set()))


def classify(exe, folder, pixels, truth):
    with fluid.scope_guard(fluid.Scope()):
        program, (name,), outputs = fluid.io.load_inference_model(folder, exe)
        (scores,) = exe.run(program, {name: pixels.reshape(1, 1, 28, 28)}, outputs)
    for row in pixels.reshape(14, 2, 28).mean(1):
        print("".join(" .+#"[int((value + 1) * 1.99)] for value in row).rstrip())
    print(
        f"The model in {folder} reads {scores.argmax()} ({scores.max():.0%}); the label is {truth}."
    )


def digits(args):
    if args.full:
        return mnist.train(), mnist.test()
    return [
        mnist.reader_creator(
            *(idx_file(args.data, f"{part}-{kind}") for kind in ("images", "labels"))
        )
        for part in ("train", "t10k")
    ]


def idx_file(folder, prefix):
    for path in sorted(folder.glob(f"{prefix}*ubyte*")):
        return path
    raise SystemExit(f"{folder} has no file named like {prefix}-idx*-ubyte or its .gz.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sample = Path(__file__).with_name("digits")
    parser.add_argument("--data", type=Path, default=sample, help="a folder of four IDX files")
    parser.add_argument("--full", action="store_true", help="use all of MNIST, downloading it once")
    parser.add_argument("--cuda", action="store_true", help="train on a GPU")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--save", default="mnist_model", help="the folder for the trained model")
    main(parser.parse_args())
