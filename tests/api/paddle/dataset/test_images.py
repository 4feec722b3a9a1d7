"""`paddle.dataset.image` and `flowers`."""

import tarfile

import cv2
import numpy as np
import pytest

from feedline.paddle.dataset import flowers, image

PICTURE = np.arange(4 * 8 * 3, dtype="uint8").reshape(4, 8, 3)


def test_a_file_is_cropped_at_its_centre_and_loses_its_mean(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    result = image.load_and_transform(tmp_path / "a.png", 4, 2, False, mean=[0, 1, 2])
    assert result.tolist() == [PICTURE[1:3, 3:5, 0].tolist()] * 3
    assert image.resize_short(PICTURE, 6).shape == (6, 12, 3)


def test_a_file_that_is_no_image_is_named(tmp_path):
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(ValueError, match=r"a\.jpg is not an image"):
        image.load_image(tmp_path / "a.jpg")


def test_flowers_are_split_and_labelled_by_the_matlab_files(tmp_path, monkeypatch):
    savemat = pytest.importorskip("scipy.io").savemat
    monkeypatch.setenv("FEEDLINE_DATA", str(tmp_path))
    (folder := tmp_path / "flowers").mkdir()
    savemat(folder / "imagelabels.mat", {"labels": [[7, 8, 9]]})
    savemat(folder / "setid.mat", {"tstid": [[1, 3]], "trnid": [[2]]})
    cv2.imwrite(str(tmp_path / "a.jpg"), PICTURE)
    with tarfile.open(folder / "102flowers.tgz", "w:gz") as archive:
        for number in 1, 2, 3:
            archive.add(tmp_path / "a.jpg", f"jpg/image_{number:05}.jpg")
    assert sorted(label for _, label in flowers.train()()) == [6, 8]
    ((pixels, label),) = flowers.test(use_xmap=False)()
    assert (pixels.shape, pixels.dtype, label) == ((3 * 224 * 224,), "float32", 7)
