"""Running a file in ONNX Runtime."""

import onnxruntime


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def run(path, *arrays):
    model = session(path)
    return model.run(None, dict(zip([x.name for x in model.get_inputs()], arrays, strict=True)))
