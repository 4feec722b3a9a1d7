"""The kinds of model that Fluid projects train and serve, on generated batches.

Each function builds one, and returns its input slots, what to fetch and a maker of batches.
"""

from __future__ import annotations

from typing import Any

import paddle.fluid as fluid

from benchmarks.compare.jobs import models
from benchmarks.compare.jobs.fluid_workloads import count_weights
from benchmarks.compare.jobs.models import WORDS, labels, rng

layers = fluid.layers


def label_slot() -> Any:
    return fluid.data("label", [None, 1], "int64")


def train(features: Any, label: Any, optimizer: Any, classes: int = 10) -> Any:
    loss = layers.mean(layers.softmax_with_cross_entropy(layers.fc(features, classes), label))
    optimizer.minimize(loss)
    return loss


def conv_bn(x: Any, filters: int, size: int, stride: int = 1, groups: int = 1, **norm: Any) -> Any:
    x = layers.conv2d(x, filters, size, stride, size // 2, groups=groups, bias_attr=False)
    return layers.batch_norm(x, **norm)


def mobilenet() -> Any:
    image, label = fluid.data("image", [None, 3, 96, 96]), label_slot()
    x = conv_bn(image, 16, 3, 2, act="relu")
    for filters, stride in models.MOBILENET:
        x = conv_bn(x, x.shape[1], 3, stride, groups=x.shape[1], act="relu")
        x = conv_bn(x, filters, 1, act="relu")
    x = layers.pool2d(x, pool_type="avg", global_pooling=True)
    loss, images = (
        train(x, label, fluid.optimizer.Momentum(0.01, 0.9)),
        models.pictures(32, 3, 96, 96),
    )
    return [image, label], loss, lambda: (images, labels(32))


def serve() -> Any:
    image, plain = fluid.data("image", [None, 3, 224, 224]), {"is_test": True}
    relu = dict(plain, act="relu")
    x = layers.pool2d(conv_bn(image, 64, 7, 2, **relu), 3, "max", 2, 1)
    for width, stride, projects in models.bottlenecks():
        y = conv_bn(conv_bn(x, width, 1, **relu), width, 3, stride, **relu)
        y = conv_bn(y, 4 * width, 1, **plain)
        x = conv_bn(x, 4 * width, 1, stride, **plain) if projects else x
        x = layers.elementwise_add(x, y, act="relu")
    guess = layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 1000, act="softmax")
    picture = models.pictures(1, 3, 224, 224)
    return [image], layers.reduce_max(guess), lambda: [picture]


def transformer() -> Any:
    words, label = fluid.data("words", [None, None], "int64"), label_slot()

    def drop(x: Any) -> Any:
        return layers.dropout(x, 0.1, dropout_implementation="upscale_in_train")

    def heads(x: Any) -> Any:
        x = layers.reshape(layers.fc(x, 256, num_flatten_dims=2), [0, 0, 4, 64])
        return layers.transpose(x, [0, 2, 1, 3])

    x = fluid.embedding(words, [WORDS, 256])
    for _ in range(4):
        weights = layers.softmax(layers.matmul(heads(x), heads(x), transpose_y=True, alpha=0.125))
        seen = layers.transpose(layers.matmul(drop(weights), heads(x)), [0, 2, 1, 3])
        seen = layers.fc(layers.reshape(seen, [0, 0, 256]), 256, num_flatten_dims=2)
        x = layers.layer_norm(x + drop(seen), begin_norm_axis=2)
        wide = layers.fc(x, 1024, num_flatten_dims=2, act="relu")
        x = layers.layer_norm(x + drop(layers.fc(wide, 256, num_flatten_dims=2)), begin_norm_axis=2)
    loss = train(layers.reduce_mean(x, 1), label, fluid.optimizer.Adam(1e-3))
    return [words, label], loss, lambda: (models.padded_sentences(), labels(16))


def text_model(encode: Any) -> Any:
    words, label = fluid.data("words", [None, 1], "int64", lod_level=1), label_slot()
    features = encode(layers.embedding(words, [WORDS, 128], is_sparse=True))

    def batch() -> Any:
        ids, lengths = models.sentences()
        return fluid.create_lod_tensor(ids, [lengths], fluid.CPUPlace()), labels(64)

    return [words, label], train(features, label, fluid.optimizer.Adagrad(0.01)), batch


def textcnn() -> Any:
    def encode(x: Any) -> Any:
        pooled = [fluid.nets.sequence_conv_pool(x, 128, size, act="tanh") for size in (3, 4)]
        return layers.concat(pooled, 1)

    return text_model(encode)


def lstm() -> Any:
    def encode(x: Any) -> Any:
        both = [layers.dynamic_lstm(layers.fc(x, 512), 512, is_reverse=r)[0] for r in (False, True)]
        return layers.sequence_pool(layers.concat(both, 1), "max")

    return text_model(encode)


def loop() -> Any:
    def encode(x: Any) -> Any:
        rnn = layers.DynamicRNN()
        with rnn.block():
            word, state = rnn.step_input(x), rnn.memory(shape=[128])
            gate = layers.fc([word, state], 128, act="sigmoid")
            new = state + gate * (layers.fc([word, state], 128, act="tanh") - state)
            rnn.update_memory(state, new)
            rnn.output(new)
        return layers.sequence_last_step(rnn())

    return text_model(encode)


def ctr() -> Any:
    ids = [fluid.data(f"id{i}", [None, 1], "int64", lod_level=1) for i in range(models.ID_SLOTS)]
    dense, label, table = fluid.data("dense", [None, 13]), label_slot(), [models.TABLE_ROWS, 10]
    rows = [layers.embedding(each, table, is_sparse=True, param_attr="table") for each in ids]
    x = layers.concat([layers.sequence_pool(row, "sum") for row in rows] + [dense], 1)
    for _ in range(3):
        x = layers.fc(x, 400, act="relu")

    def batch() -> Any:
        lengths = rng.randint(1, 3, 256).tolist()
        drawn = rng.randint(models.TABLE_ROWS, size=(len(ids), sum(lengths), 1))
        slots = [fluid.create_lod_tensor(each, [lengths], fluid.CPUPlace()) for each in drawn]
        return [*slots, models.pictures(256, 13), labels(256, 2)]

    loss = train(x, label, fluid.optimizer.Adam(1e-3, lazy_mode=True), classes=2)
    return [*ids, dense, label], loss, batch


MODELS = {f.__name__: f for f in (mobilenet, serve, transformer, textcnn, lstm, loop, ctr)}


def run(name: str, scale: float, seconds: float) -> dict[str, Any]:
    slots, result, make_batch = MODELS[name]()
    loader, place = fluid.io.DataLoader.from_generator(slots, capacity=8), fluid.CPUPlace()
    exe = fluid.Executor(place)
    exe.run(fluid.default_startup_program())
    cached = name != "loop"  # Paddle's program cache breaks DynamicRNN

    def epoch(batches: list[Any]) -> list[float]:
        loader.set_batch_generator(lambda: iter(batches), place)
        return [
            float(exe.run(feed=feed, fetch_list=[result], use_program_cache=cached)[0][0])
            for feed in loader()
        ]

    timed = models.time_model(name, make_batch, epoch, scale, seconds)
    timed["work"]["weights"] = count_weights()
    return timed
