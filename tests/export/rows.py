"""The rows of the op table as exported models. `tools/check_exports.py` runs these too."""

import itertools

import numpy as np

import yuloh
from ops.table import ROWS
from ops.test_table import check_results, draw, listed, preferred, tensors
from yuloh.static import InputSpec

CASES = {f"{family}.{case.name}": case for family, cases in ROWS.items() for case in cases}
NOT_IN_PADDLE = {}
NOT_IN_ONNX = {}


class Trial:
    """Samples of one row as one model. `opened` leaves the first axis of each input open."""

    def __init__(self, name, samples, opened):
        self.name, self.case, self.samples, self.opened = name, CASES[name], samples, opened
        self.dtype = preferred(self.case, "float32", "int64")
        self.drawn = [draw(sample, self.dtype) for sample in samples]
        self.results = []  # for each sample, the dtypes of its results

    def __str__(self):
        return "open" if self.opened else "fixed"

    def feeds(self):
        return [x.numpy() for arrays, dtypes in self.drawn for x in tensors(arrays, dtypes)]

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
            for x in self.feeds()
        ]
        (yuloh.onnx.export if format == "onnx" else yuloh.jit.save)(self.model, prefix, specs)

    def run_onnx(self, prefix):
        from export.runtime import run

        feeds = [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in self.feeds()]
        dtypes = itertools.chain(*self.results)
        return [
            (y[..., 0] + 1j * y[..., 1]) if "complex" in str(dtype) else y
            for y, dtype in zip(run(f"{prefix}.onnx", *feeds), dtypes, strict=True)
        ]

    def check(self, outputs):
        supply = iter(outputs)
        for sample, (arrays, _), dtypes in zip(self.samples, self.drawn, self.results, strict=True):
            results = [yuloh.to_tensor(next(supply)) for _ in dtypes]
            check_results(self.case, sample, self.dtype, arrays, results)
        assert next(supply, None) is None


def trials(name):
    case = CASES[name]
    found = [Trial(name, case.samples, False)]
    if "open_dimensions" not in case.xfail and any(x.ndim for x in found[0].feeds()):
        found.append(Trial(name, case.samples[-1:], True))
    return found
