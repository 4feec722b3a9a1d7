"""Train an LSTM with a CRF to put the spaces back into English, from a reader of sequences.

    python examples/tagger.py [--epochs N] [--cuda]

The sentences are those of Python's own help, so nothing is downloaded.
"""

import argparse
import random
import re
import tempfile
from pydoc_data.topics import topics

import numpy as np

from feedline import fluid, paddle

layers, WIDTH = fluid.layers, 64
BEGINS, CONTINUES = 0, 1  # a letter's tag


def sample(sentence):
    """The letters as numbers, and their tags."""
    words = sentence.split()
    letters = [ord(letter) - ord("a") for letter in "".join(words)]
    return letters, [CONTINUES if at else BEGINS for word in words for at in range(len(word))]


def main(args):
    manual = re.sub(r"\s+", " ", " ".join(topics.values()).lower())
    phrases = re.findall(r"[a-z]+(?: [a-z]+){2,}", manual)
    samples = [sample(phrase) for phrase in dict.fromkeys(phrases)]
    random.seed(0)

    fields = [fluid.data(name, [None, 1], "int64", lod_level=1) for name in ("letters", "tags")]
    reader = layers.create_py_reader_by_data(capacity=8, feed_list=fields)
    reader.decorate_paddle_reader(paddle.batch(paddle.reader.shuffle(lambda: samples, 10000), 32))
    letters, tags = layers.read_file(reader)

    x = layers.embedding(letters, [26, WIDTH])
    both_ways = [
        layers.dynamic_lstm(layers.fc(x, 4 * WIDTH), 4 * WIDTH, is_reverse=reverse)[0]
        for reverse in (False, True)
    ]
    scores = layers.fc(both_ways, 2)
    loss = layers.mean(layers.linear_chain_crf(scores, tags, "transitions"))
    guess = layers.crf_decoding(scores, "transitions")
    counts = layers.chunk_eval(guess, tags, "IOB", num_chunk_types=1)[3:]
    fluid.optimizer.Adam(0.01).minimize(loss)

    exe = fluid.Executor(fluid.CUDAPlace(0) if args.cuda else fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    for epoch in range(1, args.epochs + 1):
        words = fluid.metrics.ChunkEvaluator()
        reader.start()
        try:
            while True:
                words.update(*exe.run(fetch_list=counts))
        except fluid.core.EOFException:
            reader.reset()
        print(f"epoch {epoch}: F1 of the training words {words.eval()[2].item():.3f}")

    with tempfile.TemporaryDirectory() as folder:
        fluid.io.save_inference_model(folder, [letters.name], [guess], exe)
        predict, _, results = fluid.io.load_inference_model(folder, exe)
    text = "thisfunctionreturnsthenameofeachobject"
    feed = {letters.name: fluid.create_lod_tensor([sample(text)[0]], [[len(text)]], exe.place)}
    (found,) = exe.run(predict, feed, results, return_numpy=False)
    pairs = zip(np.array(found).ravel(), text, strict=True)
    print("".join(f" {letter}" if tag == BEGINS else letter for tag, letter in pairs).strip())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--cuda", action="store_true")
    main(parser.parse_args())
