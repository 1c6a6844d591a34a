"""Time kiln beside TensorFlow on the cases that need host ops: python bench/host_ops.py CASES_DIR --kiln bin/kiln.

TensorFlow runs a session's callable, which is the path of TensorFlow Serving. kiln's time is that of Run, which makes
new outputs on each call, as TensorFlow does.
"""

import argparse
import base64
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from check import call, compile_arguments, inputs_file
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from timing import median_ms


def read_inputs(path: str) -> dict[str, Any]:
    if path.endswith(".npz"):
        return dict(np.load(path))
    text = Path(path).read_text()
    return json.loads(text, object_hook=lambda item: base64.b64decode(item["b64"]) if "b64" in item else item)["inputs"]


def tensorflow_call(folder: Path, threads: int) -> Callable[[], object]:
    case, inputs = json.loads((folder / "case.json").read_text()), read_inputs(inputs_file(folder))
    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads)
    session = tf.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        if case.get("signature"):
            loaded = tf.saved_model.load(session, case.get("tags", ["serve"]), str(folder / case["model"]))
            signature = loaded.signature_def[case["signature"]]
            feeds = [signature.inputs[key].name for key in inputs]
            fetches = [output.name for output in signature.outputs.values()]
        else:
            tf.import_graph_def(tf.GraphDef.FromString((folder / case["model"]).read_bytes()), name="")
            feeds, fetches = list(inputs), case["fetches"]
    feeds = [name if ":" in name else name + ":0" for name in feeds]
    types = [session.graph.get_tensor_by_name(name).dtype.as_numpy_dtype for name in feeds]
    values = [np.asarray(value, dtype) for value, dtype in zip(inputs.values(), types)]
    # The public make_callable goes through Session.run, whose Python would be most of the time.
    run = session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))
    return lambda: (session, run(*values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--kiln", default="kiln")
    parser.add_argument("--only", default="*")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    print(f"{'median ms':36}{'tensorflow':>12}{'kiln':>12}{'lead':>8}")
    for folder in sorted(path.parent for path in options.cases.glob(f"{options.only}/case.json")):
        with tempfile.NamedTemporaryFile(suffix=".kiln") as bundle:
            call(options.kiln, "compile", *compile_arguments(folder), "-o", bundle.name)
            if not json.loads(call(options.kiln, "inspect", bundle.name, "--json"))["host_ops"]:
                continue
            flags = ("--inputs", inputs_file(folder), f"--threads={options.threads}", "--duration=1s", "--json")
            ours = json.loads(call(options.kiln, "bench", bundle.name, *flags))["run"]["median_ms"]
        theirs = median_ms(tensorflow_call(folder, options.threads), seconds=0.5)
        print(f"{folder.name:36}{theirs:12.4f}{ours:12.4f}{theirs / ours:8.2f}", flush=True)


if __name__ == "__main__":
    main()
