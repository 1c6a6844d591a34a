"""Trains the model of `make demo`, and writes testdata/digits. It needs TensorFlow 2.19, Keras 3 and scikit-learn.

    python testdata/scripts/train_digits.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from
the UCI Machine Learning Repository.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

FOLDER = Path(__file__).resolve().parent.parent / "digits"
HELD_OUT = 300
DARKEST = 16


def build() -> keras.Model:
    image = keras.Input((8, 8, 1), name="image")
    x = keras.layers.Rescaling(1 / DARKEST)(image)
    x = keras.layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    x = keras.layers.Conv2D(16, 3, padding="same", activation="relu")(x)
    x = keras.layers.MaxPooling2D()(x)
    x = keras.layers.Dropout(0.25)(keras.layers.Flatten()(x))
    return keras.Model(image, {"probabilities": keras.layers.Dense(10, activation="softmax")(x)})


def main() -> None:
    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()
    digits = load_digits()
    images, labels = digits.images[..., np.newaxis].astype(np.float32), digits.target

    model = build()
    model.compile(optimizer=keras.optimizers.Adam(3e-3), loss={"probabilities": "sparse_categorical_crossentropy"})
    model.fit(images[:-HELD_OUT], {"probabilities": labels[:-HELD_OUT]}, epochs=30, verbose=0)
    shutil.rmtree(FOLDER / "model", ignore_errors=True)
    model.export(FOLDER / "model", verbose=False)
    (FOLDER / "model" / "fingerprint.pb").unlink()

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    serve = tf.saved_model.load(FOLDER / "model").signatures["serving_default"]
    probabilities = serve(image=tf.constant(images))["probabilities"].numpy()
    np.savez_compressed(FOLDER / "inputs.npz", image=images)
    np.savez_compressed(FOLDER / "expected.npz", label=labels, probabilities=probabilities)
    print(f"{np.sum(probabilities.argmax(axis=1) == labels)} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
