"""Time one peer on one case and print JSON: python bench/engines.py ENGINE CASE_DIR THREADS.

Every peer computes in float32 with the case's shapes fixed and its weights frozen before it optimises the model.
"""

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from timing import median_ms

Inputs = dict[str, np.ndarray]
Run = Callable[[], np.ndarray]


def freeze(case: Path, inputs: Inputs) -> tuple[Any, Any]:
    """TensorFlow, and the case's signature with fixed shapes and constant weights."""
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = tf.saved_model.load(str(case / "model"))
    signature = model.signatures["serving_default"]
    specs = [tf.TensorSpec(value.shape, value.dtype, key) for key, value in inputs.items()]
    fixed = tf.function(lambda *feed: signature(**dict(zip(inputs, feed))), autograph=False)
    return tf, convert_variables_to_constants_v2(fixed.get_concrete_function(*specs), lower_control_flow=False)


def tensorflow(case: Path, inputs: Inputs, threads: int, jit: bool = False) -> Run:
    os.environ["TF_NUM_INTRAOP_THREADS"], os.environ["TF_NUM_INTEROP_THREADS"] = str(threads), "1"
    tf, frozen = freeze(case, inputs)
    tensors = [tf.constant(value) for value in inputs.values()]
    function = tf.function(lambda *feed: frozen(*feed), jit_compile=jit, autograph=False)
    return lambda: function(*tensors)[0].numpy()


def xla(case: Path, inputs: Inputs, threads: int) -> Run:
    return tensorflow(case, inputs, threads, jit=True)


def litert(case: Path, inputs: Inputs, threads: int) -> Run:
    tf, frozen = freeze(case, inputs)
    flatbuffer = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
    interpreter = tf.lite.Interpreter(model_content=flatbuffer, num_threads=threads)
    interpreter.allocate_tensors()
    slots = [(detail["index"], inputs[detail["name"]]) for detail in interpreter.get_input_details()]
    result = interpreter.get_output_details()[0]["index"]

    def run() -> np.ndarray:
        for index, value in slots:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return run


def onnxruntime(case: Path, inputs: Inputs, threads: int) -> Run:
    """Needs a converted model.onnx in the case folder."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(str(case / "model.onnx"), options)
    return lambda: session.run(None, inputs)[0]


class OpenVinoShape(ctypes.Structure):
    _fields_ = [("rank", ctypes.c_int64), ("dims", ctypes.POINTER(ctypes.c_int64))]


class OpenVinoPartialShape(ctypes.Structure):
    _fields_ = [("rank_min", ctypes.c_int64), ("rank_max", ctypes.c_int64), ("dims", ctypes.c_void_p)]


def openvino(case: Path, inputs: Inputs, threads: int) -> Run:
    """Reads the SavedModel itself, through the C library in the environment OPENVINO_PREFIX."""
    library = ctypes.CDLL(str(next(Path(os.environ["OPENVINO_PREFIX"], "lib").glob("libopenvino_c.so.*"))))
    library.ov_get_last_err_msg.restype = ctypes.c_char_p

    def call(name: str, *arguments: object) -> None:
        if getattr(library, name)(*arguments) != 0:
            raise RuntimeError(f"{name}: {library.ov_get_last_err_msg()}")

    def new(name: str, *arguments: object, after: tuple = ()) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        call(name, *arguments, ctypes.byref(handle), *after)
        return handle

    core = new("ov_core_create")
    model = new("ov_core_read_model", core, str(case / "model").encode(), None)
    for key, value in inputs.items():
        shape, dims = OpenVinoPartialShape(), (ctypes.c_int64 * value.ndim)(*value.shape)
        call("ov_shape_to_partial_shape", OpenVinoShape(value.ndim, dims), ctypes.byref(shape))
        call("ov_model_reshape_input_by_name", model, key.encode(), shape)
    settings = (b"INFERENCE_NUM_THREADS", str(threads).encode(), b"INFERENCE_PRECISION_HINT", b"f32")
    compiled = new("ov_core_compile_model", core, model, b"CPU", ctypes.c_size_t(len(settings)), after=settings)
    request = new("ov_compiled_model_create_infer_request", compiled)
    for key, value in inputs.items():
        tensor = new("ov_infer_request_get_tensor", request, key.encode())
        ctypes.memmove(new("ov_tensor_data", tensor), value.ctypes.data, value.nbytes)
    call("ov_infer_request_infer", request)
    tensor, size = new("ov_infer_request_get_output_tensor", request), ctypes.c_size_t()
    call("ov_tensor_get_size", tensor, ctypes.byref(size))
    data = ctypes.cast(new("ov_tensor_data", tensor), ctypes.POINTER(ctypes.c_float))
    result = np.ctypeslib.as_array(data, (size.value,))

    def run() -> np.ndarray:
        call("ov_infer_request_infer", request)
        return result

    return run


ENGINES: dict[str, Callable[[Path, Inputs, int], Run]] = {
    "tensorflow": tensorflow,
    "xla": xla,
    "litert": litert,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
}


def main() -> None:
    engine, case, threads = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    start = time.perf_counter()
    run = ENGINES[engine](case, dict(np.load(case / "inputs.npz")), threads)
    got = run().ravel()
    first_result = time.perf_counter() - start
    want = next(iter(np.load(case / "expected.npz").values())).ravel()
    error = float(np.abs(got - want).max() / np.abs(want).max())
    print(json.dumps({"median_ms": median_ms(run), "model_to_result_s": first_result, "error": error}))


if __name__ == "__main__":
    main()
