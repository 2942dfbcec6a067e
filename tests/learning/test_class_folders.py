"""Keras numbers the class folders of each client apart."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedlab import learning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def load(folder, classes, **options):
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        picture = tf.io.encode_png(np.zeros((2, 2, 3), np.uint8)).numpy()
        (folder / name / "0.png").write_bytes(picture)
    images = keras.utils.image_dataset_from_directory(
        folder, image_size=(2, 2), verbose=False, **options
    )
    return images.map(lambda x, y: (x / 255, y))


def make(data):
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3, "softmax")])
    return learning.fed_sgd(model, data, loss="sparse_categorical_crossentropy")


def test_a_missing_folder_is_named_and_the_advice_works(tmp_path):
    data = {"ann": load(tmp_path / "ann", ["cat", "dog"]), "bo": load(tmp_path / "bo", ["dog"])}
    with pytest.raises(UserWarning) as caught:
        make(data)
    assert "client 'bo' of data: 'dog' is 0; no folder for 'cat'" in str(caught.value)
    assert "client 'ann' of data: 'cat' is 0, 'dog' is 1" in str(caught.value)

    (tmp_path / "bo" / "cat").mkdir()
    mended = data | {"bo": load(tmp_path / "bo", ["dog"]), "cy": load(tmp_path / "cy", ["cat"])}
    assert next(iter(mended["bo"]))[1] == 1
    algorithm = make(mended)
    with pytest.raises(UserWarning, match="client 'bo' of test_data: 'dog' is 0"):
        learning.train(algorithm, mended, rounds=1, test_data=data)
    with pytest.raises(UserWarning, match="client 'bo' of data: 'dog' is 0"):
        algorithm.evaluate([], {"bo": data["bo"]})


def test_folders_named_by_numbers_are_told_from_labels_given_as_a_list(tmp_path):
    numbered = {name: load(tmp_path / f"site{name}", [name]) for name in "01"}
    with pytest.raises(UserWarning, match="'1' is 0"):
        make(numbered)
    make({n: load(tmp_path / f"listed{n}", ["all"], labels=[n]) for n in (1, 2)})
