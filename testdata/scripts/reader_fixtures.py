"""Writes testdata/reader: small checkpoints, SavedModels and NumPy files, as TensorFlow and NumPy save them.

python testdata/scripts/reader_fixtures.py testdata/reader
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

NUMERIC_TYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
)  # fmt: skip


def counting(*shape: int) -> Any:
    return np.arange(np.prod(shape)).reshape(shape)


def save(prefix: str, entries: list[tuple[str, str, Any]]) -> None:
    names, slices, values = zip(*entries, strict=True)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=values)


def checkpoints(folder: Path) -> None:
    entries = [(name, "", tf.cast(counting(2, 3), name)) for name in (*NUMERIC_TYPES, "bfloat16")]
    entries += [("strings", "", tf.constant([b"", b"\x00\xff", b"x" * 200])), ("empty", "", tf.zeros([0, 3]))]
    save(f"{folder}/types", entries)

    # The slices lie in both data files.
    table = counting(100, 4).astype("int32")
    words = np.array([b"a", b"b", b"c"])
    layers = [(f"layer_with_weights-{i}/kernel/.ATTRIBUTES/VARIABLE_VALUE", "", np.float32(i)) for i in range(40)]
    save("part0", [("table", "100 4 0,70:-", table[:70]), ("words", "3 0,1", words[:1]), *layers])
    right, left = ("table", "100 4 70,30:1,3", table[70:, 1:]), ("table", "100 4 70,30:0,1", table[70:, :1])
    save("part1", [right, left, ("words", "3 1,2", words[1:])])
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=["part0", "part1"], destination_prefix=f"{folder}/sliced")


def tf1_model(folder: Path, as_text: bool) -> None:
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        weights = v1.get_variable("weights", initializer=counting(2, 3).astype("float32"), use_resource=False)
        y = tf.matmul(x, weights, name="y")
        sparse = v1.sparse_placeholder(tf.int32, name="ids")
        vocabulary = tf.constant("vocabulary.txt", name="vocabulary")
        info = v1.saved_model.build_tensor_info
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"features": x}, {"scores": y}),
            "sparse": v1.saved_model.build_signature_def(
                {"ids": info(sparse)}, {"sum": info(tf.reduce_sum(sparse.values))}
            ),
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        shared = {"assets_collection": [vocabulary], "main_op": tf.no_op("main"), "strip_default_attrs": True}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, **shared)
        if not as_text:
            builder.add_meta_graph(["serve", "gpu"], {"on_gpu": signatures["serving_default"]})
        builder.save(as_text=as_text)


def tf2_model(folder: Path) -> None:
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    index = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(
        "vocabulary.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module.table = tf.lookup.StaticHashTable(initializer, -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def serve(words: Any) -> dict[str, Any]:
        ids = module.table.lookup(words)
        return {"y": tf.nn.relu(tf.cast(ids, tf.float32) * module.scale + 1)}

    tf.saved_model.save(module, str(folder), signatures=serve)


def keras3_model(folder: Path) -> None:
    """Saved this way, the restore op leaves the signature's variables unset."""
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2)])
    model.set_weights([counting(2, 2), np.array([10, 20])])
    tf.saved_model.save(model, str(folder))


def arrays(folder: Path) -> None:
    folder.mkdir()
    np.savez(folder / "types.npz", **{name: counting(2, 3).astype(name) for name in NUMERIC_TYPES})
    np.savez_compressed(
        folder / "variants.npz",
        fortran=np.asfortranarray(counting(2, 3, 2).astype("int16")),
        big_endian=counting(3).astype(">f8"),
        big_endian_complex=np.array([1 + 2j], ">c8"),
        unicode=np.array(["café", "", "日本"]),
        big_endian_unicode=np.asfortranarray(np.array([["a", "bc"], ["d", "é"]], ">U2")),
        binary=np.array([b"a\x00b", b"\xff"]),
        scalar=np.float32(1.5),
        empty=np.zeros([0, 3], "int32"),
    )
    np.savez(folder / "unnamed.npz", counting(2))
    np.savez(folder / "objects.npz", words=np.array(["a"], object))
    np.save(folder / "matrix.npy", counting(2, 3).astype("float32"))
    np.save(folder / "strings.npy", np.array([b"a", b"bcd"]))
    np.save(folder / "structured.npy", np.zeros(1, [("a", "i4")]))
    with (folder / "version3.npy").open("wb") as file:
        np.lib.format.write_array(file, counting(2), version=(3, 0))


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that the models record relative paths
        Path("vocabulary.txt").write_text("zero\none\n")
        checkpoints(folder / "checkpoints")
        tf1_model(folder / "tf1", as_text=False)
        tf1_model(folder / "tf1_text", as_text=True)
        tf2_model(folder / "tf2")
        keras3_model(folder / "keras3")
    arrays(folder / "arrays")
    (folder / ".gitattributes").write_text("# Git must not convert the line endings of a fixture.\n* -text\n")
    for fingerprint in folder.glob("*/fingerprint.pb"):
        fingerprint.unlink()


if __name__ == "__main__":
    main()
