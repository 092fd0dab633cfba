"""Operations in C++ and CUDA."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import yuloh
from yuloh import static
from yuloh.utils import cpp_extension
from yuloh.utils.cpp_extension import _modules

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
VALUES = np.linspace(-2, 2, 12).reshape(3, 4)
CONSTANT = """#include <yuloh/extension.h>
#include "value.h"
std::vector<yuloh::Tensor> f(const yuloh::Tensor& x) { return {yuloh::full_like(x, VALUE)}; }
YULOH_OP(constant).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(f);
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    source, folder = Path(__file__).with_name("ops.cc"), tmp_path_factory.mktemp("build")
    flags = ["-O0", "-Wall", "-Wextra", "-Werror"]
    return cpp_extension.load("ops", [source], flags, build_directory=folder)


def test_gradients_reach_as_far_as_they_are_declared(ops):
    x = yuloh.to_tensor(VALUES, stop_gradient=False)
    y = ops.cube(x.T, scale=2)
    np.testing.assert_allclose(y.numpy(), 2 * VALUES.T**3)
    [first] = yuloh.grad(y, x, create_graph=True)
    [second] = yuloh.grad(first, x, create_graph=True)
    np.testing.assert_allclose(first.numpy(), 6 * VALUES**2)
    np.testing.assert_allclose(second.numpy(), 12 * VALUES)
    with pytest.raises(RuntimeError, match="declare the operation cube_grad_grad_grad"):
        yuloh.grad(second, x)


@pytest.mark.parametrize("biased", [False, True])
def test_lists_and_optional_inputs(ops, biased):
    a, b, c = (yuloh.to_tensor(VALUES + k, stop_gradient=False) for k in range(3))
    y = ops.total([a, b], c if biased else None, [2, -3.0])
    np.testing.assert_allclose(y.numpy(), -VALUES - 3 + biased * (VALUES + 2))
    y.sum().backward()
    assert [x.grad.mean().item() for x in (a, b, c)[: 2 + biased]] == [2, -3, 1][: 2 + biased]


@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
def test_narrow_floats_and_odd_shapes(ops, shape):
    y = ops.cube(yuloh.full(shape, 2, "float16"), 1)
    np.testing.assert_array_equal(y.numpy(), np.full(shape, 8, "float16"), strict=True)


def test_rules_and_results_of_their_own(ops):
    x = yuloh.to_tensor(VALUES)
    lengths, same = ops.label(x, "héllo", 2)
    same.zero_()
    assert lengths.tolist() == [[6, 6]] * 3
    np.testing.assert_array_equal(x.numpy(), VALUES)
    assert cpp_extension.parse_op_info("label") == (["X"], ["text", "width"], ["Lengths", "Same"])
    [cubed] = _modules.run_operation("cube", yuloh.to_tensor(VALUES), 2.0)
    np.testing.assert_allclose(cubed.numpy(), 2 * VALUES**3)


def test_in_a_program_with_an_open_batch(ops):
    main = static.Program()
    with static.program_guard(main):
        x = static.data("x", [None, 4], "float64")
        x.stop_gradient = False
        lengths, _ = ops.label(x.detach(), "ab", 4)
        y = ops.cube(x, 1.0) * lengths.astype("float64")
        [slope] = static.gradients(y, x)
    assert lengths.shape == [-1, 4]
    for rows in (3, 1):
        [found] = static.Executor().run(main, {"x": VALUES[:rows]}, [slope])
        np.testing.assert_allclose(found, 6 * VALUES[:rows] ** 2)


def test_under_to_static(ops):
    traced = yuloh.jit.to_static(lambda x: ops.cube(x + 1, 0.5).sum())
    for _ in range(2):
        x = yuloh.to_tensor(VALUES, stop_gradient=False)
        traced(x).backward()
        np.testing.assert_allclose(x.grad.numpy(), 1.5 * (VALUES + 1) ** 2)


def test_bad_calls(ops):
    x = yuloh.ones([2])
    for call, error, words in [
        (lambda: ops.cube(x.astype("int32"), 1), ValueError, "cube: each does not take int32"),
        (lambda: ops.cube(1.0, 1), TypeError, "x must be a Tensor"),
        (lambda: ops.cube(x), TypeError, "scale"),
        (lambda: ops.cube(x, "2"), TypeError, "scale takes float"),
        (lambda: ops.total([x], None, [1, 2]), ValueError, "There are 2 weights"),
        (lambda: ops.total([x], x.astype("float64"), [1]), ValueError, "float64 was read as"),
        (lambda: ops.label(x, "", 2**40), ValueError, "does not fit"),
        (lambda: ops.label(x, "", -1), ValueError, "label: .*negative"),
        (lambda: ops.unlike(x), ValueError, r"float32\[7\], not float32\[2\]"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_odd_paths_stay_text_and_a_changed_header_is_built_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("-a b;$(touch made)'")
    folder.mkdir()
    (folder / "op.cc").write_text(CONSTANT)
    for value in (3, 4, 3):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        module = cpp_extension.load("one", [folder / "op.cc"], ["-O0"], build_directory=folder)
        assert module.constant(yuloh.ones([1])).tolist() == [value]
    assert len(list(folder.glob("one/*"))) == 2
    assert not list(tmp_path.rglob("made"))


def test_faults_of_the_build(tmp_path, monkeypatch):
    source = tmp_path / "bad.cc"
    source.write_text("int f() { return no_such_name; }")
    with pytest.raises(cpp_extension.BuildError, match=r"bad\.cc:1:.*no_such_name"):
        cpp_extension.load("bad", [source], build_directory=tmp_path)
    assert not list(tmp_path.glob("bad/*"))
    with pytest.raises(TypeError, match="must be a list"):
        cpp_extension.load("bad", [source], "-O2")
    with pytest.raises(FileNotFoundError, match=r"gone\.cc"):
        cpp_extension.load("bad", [tmp_path / "gone.cc"])
    with pytest.raises(ValueError, match="to a shell"):
        cpp_extension.load(
            "bad", [shutil.copy(source, tmp_path / "$x.cu")], build_directory=tmp_path
        )
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(cpp_extension.BuildError, match="no-such-compiler"):
        cpp_extension.load("bad", [source], build_directory=tmp_path)


def test_setup_makes_a_module(tmp_path):
    (tmp_path / "op.cc").write_text(CONSTANT)
    (tmp_path / "value.h").write_text("")
    (tmp_path / "setup.py").write_text(
        "from yuloh.utils.cpp_extension import CppExtension, setup\n"
        "setup(name='my-ops', ext_modules=CppExtension(\n"
        "    ['op.cc'], define_macros=[('VALUE', '5')], extra_compile_args={'cxx': ['-O0']}))"
    )
    code = "import my_ops, yuloh; assert my_ops.constant(yuloh.ones([])) == 5"
    for arguments in (["setup.py", "-q", "build_ext", "--inplace"], ["-c", code]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA compiler")
def test_a_cuda_source(tmp_path):
    source = tmp_path / "with space.cu"
    source.write_text("""#include <yuloh/extension.h>
template <class T> __global__ void twice_kernel(const T* x, T* y, int64_t n) {
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) y[i] = 2 * x[i];
}
std::vector<yuloh::Tensor> twice(const yuloh::Tensor& x) {
  auto y = yuloh::empty_like(x);
  YULOH_DISPATCH_FLOATING_TYPES(x.dtype(), "twice", ([&] {
    const data_t* in = x.data<data_t>();
    if (x.is_gpu()) twice_kernel<<<1, 64, 0, x.stream()>>>(in, y.data<data_t>(), x.numel());
    else for (int64_t i = 0; i < x.numel(); ++i) y.data<data_t>()[i] = 2 * in[i];
  }));
  return {y};
}
YULOH_OP(twice).Inputs({"X"}).Outputs({"Out"}).SetKernelFn(twice);
""")
    module = cpp_extension.load("gpu", [source], None, ["-O0"], build_directory=tmp_path)
    for place in {"cpu", *yuloh.device.get_available_device()}:
        x = yuloh.to_tensor(VALUES, place=place)
        np.testing.assert_array_equal(module.twice(x.T).numpy(), 2 * VALUES.T)
