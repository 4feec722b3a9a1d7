"""The parts of the comparison that run without Paddle."""

import json
import subprocess
import tarfile

from feedline import cli
from tests.paddle.compare import FEEDLINE, RECORDED, SCRIPTS, checkpoints_pass, dataset_digests


def test_every_network_resumes_and_predicts_from_the_files_that_paddle_wrote(tmp_path):
    with tarfile.open(RECORDED / "checkpoints.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    subprocess.check_call([*FEEDLINE, SCRIPTS / "checkpoints.py", "read", tmp_path])
    assert cli.main(["check", str(tmp_path)]) == 0


def test_every_network_resumes_and_predicts_from_our_own_files_in_a_new_process():
    assert checkpoints_pass(FEEDLINE, FEEDLINE)


def test_a_tagger_and_two_translators_that_paddle_trained_predict_the_same(tmp_path):
    with tarfile.open(RECORDED / "sequences.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    subprocess.check_call([*FEEDLINE, SCRIPTS / "sequences.py", "read", tmp_path])


def test_every_dataset_reader_yields_the_bits_that_paddle_yielded():
    assert dataset_digests(FEEDLINE) == json.loads((RECORDED / "datasets.json").read_text())
