"""The rows of the op table as exported models. `tools/check_exports.py` runs these too."""

import itertools

import numpy as np

import yuloh
from export import models
from ops.table import ROWS
from ops.test_table import check_results, draw, listed, preferred, tensors
from yuloh.static import InputSpec

CASES = {f"{family}.{case.name}": case for family, cases in ROWS.items() for case in cases}
ZOO = [
    "alexnet", "densenet121", "googlenet", "inception_v3", "mobilenet_v1", "mobilenet_v2",
    "mobilenet_v3_small", "resnet18", "resnext50_32x4d", "shufflenet_v2_swish", "squeezenet1_1",
    "vgg11",
]  # fmt: skip
NAMES = [*CASES, *(f"models.{name}" for name in models.MODELS), *(f"zoo.{name}" for name in ZOO)]

# What cannot be exported, or run from an export, and why. The tests hold these lists to be exact.
NOT_IN_PADDLE = {}
_NOT_IN_ONNX = {
    "ONNX has no general eigendecomposition": "linalg.eig linalg.eigvals",
    "there is no rule for this pooling of regions": "vision.roi_pool vision.psroi_pool",
    "ONNX has no matrix NMS and no proposals": "models.proposals",
}
NOT_IN_ONNX = {name: why for why, names in _NOT_IN_ONNX.items() for name in names.split()}


class Trial:
    """Samples of one row as one model. `opened` leaves the first axis of each input open."""

    def __init__(self, name, samples, opened):
        self.name, self.case, self.samples, self.opened = name, CASES[name], samples, opened
        self.dtype = preferred(self.case, "float32", "int64")
        self.drawn = [draw(sample, self.dtype) for sample in samples]
        self.runs = [[x.numpy() for drawn in self.drawn for x in tensors(*drawn)]]
        self.results = []  # for each sample, the dtypes of its results

    def __str__(self):
        return "open" if self.opened else "fixed"

    def model(self, *inputs):
        supply, found = iter(inputs), []
        for sample in self.samples:
            own = list(itertools.islice(supply, len(sample.inputs())))
            found.append(listed(sample.call(self.case.op, own)))
        self.results = [[y.dtype for y in results] for results in found]
        return found

    def export(self, prefix, format):
        specs = [
            InputSpec([None, *x.shape[1:]] if self.opened and x.ndim else x.shape, x.dtype)
            for x in self.runs[0]
        ]
        (yuloh.onnx.export if format == "onnx" else yuloh.jit.save)(self.model, prefix, specs)

    def run_onnx(self, prefix):
        from export.runtime import run

        feeds = [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in self.runs[0]]
        dtypes = itertools.chain(*self.results)
        pairs = zip(run(f"{prefix}.onnx", *feeds), dtypes, strict=True)
        return [[y[..., 0] + 1j * y[..., 1] if "complex" in str(d) else y for y, d in pairs]]

    def check(self, found):
        supply = iter(found[0])
        for sample, (arrays, _), dtypes in zip(self.samples, self.drawn, self.results, strict=True):
            results = [yuloh.to_tensor(next(supply)) for _ in dtypes]
            check_results(self.case, sample, self.dtype, arrays, results)
        assert next(supply, None) is None


def trials(name):
    family, _, short = name.partition(".")
    if family == "models":
        return [models.Trial(name, models.MODELS[short])]
    if family == "zoo":
        return [models.Trial(name, models.vision_model(short), batches=[2])]
    case = CASES[name]
    found = [Trial(name, case.samples, False)]
    if "open_dimensions" not in case.xfail and any(x.ndim for x in found[0].runs[0]):
        found.append(Trial(name, case.samples[-1:], True))
    return found
