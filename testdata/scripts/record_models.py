"""Saves tiny models with TensorFlow, and records its answers to a few calls on each.

    python testdata/scripts/record_models.py [NAME...]

Each becomes compiler/testdata/models/NAME.zip, which holds the SavedModel in model/, the signature of
each call in calls.txt, and that call's tensors in 0.in.npz, 0.out.npz and so on. The calls are made in
order on one freshly loaded model, so they see each other's changes to its state.
"""

import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import tensorflow as tf
from model_cases import CASES, Calls, reseed, tf1, tf2  # noqa: F401 (the modules register their cases)

DESTINATION = Path(__file__).resolve().parents[2] / "compiler/testdata/models"


def storable(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype("S") if array.dtype.kind in "OU" else array


def answers_of_session(model: Path, calls: Calls) -> list[dict[str, Any]]:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(model)).signature_def
        return [
            session.run(
                {key: info.name for key, info in signatures[name].outputs.items()},
                {signatures[name].inputs[key].name: value for key, value in inputs.items()},
            )
            for name, inputs in calls
        ]


def answers_of_python(model: Path, calls: Calls) -> list[dict[str, Any]]:
    loaded = tf.saved_model.load(str(model))
    return [
        loaded.signatures[name](**{key: tf.constant(value) for key, value in inputs.items()}) for name, inputs in calls
    ]


def record(name: str, folder: Path) -> None:
    reseed(name)
    calls = CASES[name](folder / "model")
    answers = (answers_of_session if name.startswith("tf1") else answers_of_python)(folder / "model", calls)
    (folder / "calls.txt").write_text("".join(f"{signature}\n" for signature, _ in calls))
    for number, ((_, inputs), outputs) in enumerate(zip(calls, answers, strict=True)):
        np.savez(folder / f"{number}.in.npz", **{key: storable(value) for key, value in inputs.items()})
        np.savez(folder / f"{number}.out.npz", **{key: storable(value) for key, value in outputs.items()})
    with zipfile.ZipFile(DESTINATION / f"{name}.zip", "w") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.name not in ("fingerprint.pb", "keras_metadata.pb"):
                archive.writestr(
                    zipfile.ZipInfo(str(path.relative_to(folder))), path.read_bytes(), zipfile.ZIP_DEFLATED, 9
                )


def main() -> None:
    DESTINATION.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            record(name, Path(folder))


if __name__ == "__main__":
    main()
