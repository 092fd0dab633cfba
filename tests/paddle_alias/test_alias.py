"""`paddle` is yuloh. What depends on the order of imports runs in a fresh interpreter."""

import importlib.metadata
import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

import paddle
import yuloh


@pytest.fixture
def python(tmp_path):
    """Run Python in a folder whose packages come before the ones under test."""
    folders = [tmp_path, *(Path(module.__file__).parents[1] for module in (paddle, yuloh))]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}

    def run(*arguments):
        command = [sys.executable, "-W", "error", *map(textwrap.dedent, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        return (done.stdout + done.stderr).strip()

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def copied_alias(tmp_path):
    shutil.copytree(Path(paddle.__file__).parent, tmp_path / "paddle")


def test_every_public_name_is_the_same_object():
    names = [name for name in dir(yuloh) if not name.startswith("_") and name != "version"]
    assert "Tensor" in names
    assert set(names) <= set(dir(paddle))
    assert [name for name in names if getattr(paddle, name) is not getattr(yuloh, name)] == []
    assert vars(paddle)["Tensor"] is yuloh.Tensor


@pytest.mark.parametrize(
    "statement",
    [
        "import paddle; F = paddle.nn.functional",
        "import paddle.nn.functional as F",
        "from paddle.nn import functional as F",
        "from paddle import nn; F = nn.functional",
        "import yuloh.nn.functional; import paddle.nn.functional as F",
    ],
)
def test_a_submodule_is_the_same_object_however_it_is_imported(python, statement):
    check = "import yuloh.nn.functional as G; print(F is G, F.__name__, F.__spec__.name)"
    assert python("-c", f"{statement}; {check}") == "True yuloh.nn.functional yuloh.nn.functional"


def test_star_import(python):
    assert python("-c", "from paddle import *; import yuloh; print(cos is yuloh.cos)") == "True"


def test_import_loads_no_more_of_yuloh_than_yuloh_does(python):
    code = """
        import sys, yuloh
        before = set(sys.modules)
        import paddle
        print([name for name in set(sys.modules) - before if name.startswith("yuloh")])
    """
    assert python("-c", code) == "[]"


def test_missing_names_are_missing():
    assert not hasattr(paddle, "absent")
    assert importlib.util.find_spec("paddle.absent") is None
    assert importlib.util.find_spec("paddle.nn.absent") is None
    with pytest.raises(ModuleNotFoundError, match=r"paddle\.nn\.absent"):
        importlib.import_module("paddle.nn.absent")


def test_find_spec_before_the_import(python):
    code = "import importlib.util as u; s = u.find_spec('paddle.nn'); print(s.name, s.origin)"
    assert python("-c", code) == f"paddle.nn {yuloh.nn.__file__}"


def test_version_is_that_of_the_api():
    from paddle.version import full_version, major, minor, patch

    assert paddle.__version__ == full_version == "3.3.1"
    assert (major, minor, patch) == ("3", "3", "1")
    assert yuloh.__version__ != "3.3.1" == yuloh.version.api_version
    assert paddle.version.cuda is yuloh.version.cuda


def test_metadata_answers_by_name_only():
    assert importlib.metadata.version("paddlepaddle") == "3.3.1"
    assert "paddlepaddle" not in [found.name for found in importlib.metadata.distributions()]
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("paddlepaddle-gpu")


def test_attributes_are_set_and_deleted_on_both():
    paddle.added = 1
    assert yuloh.added == 1
    yuloh.added = 2
    assert paddle.added == 2
    del paddle.added
    assert not hasattr(yuloh, "added")
    assert not hasattr(paddle, "added")


def test_a_patch_is_undone():
    cos = yuloh.cos
    with mock.patch("paddle.cos") as fake:
        assert paddle.cos is yuloh.cos is fake
    assert paddle.cos is yuloh.cos is cos


def test_reload_leaves_yuloh_alone(python):
    code = """
        import importlib, paddle, yuloh
        importlib.reload(paddle)
        print(paddle.__version__, yuloh.__version__, paddle.nn is yuloh.nn)
    """
    assert python("-c", code) == f"3.3.1 {yuloh.__version__} True"


def test_unpickling(python):
    assert pickle.loads(b"cpaddle\nTensor\n.") is yuloh.Tensor
    code = r"import pickle, yuloh; print(pickle.loads(b'cpaddle.nn\nLinear\n.') is yuloh.nn.Linear)"
    assert python("-c", code) == "True"


@pytest.mark.parametrize("file", ["tool.py", "tool/__main__.py"])
def test_python_dash_m(python, write, file):
    write("yuloh/__init__.py")
    write("yuloh/kit/__init__.py")
    write(f"yuloh/kit/{file}", "import sys; print(__name__, sys.argv[1:])")
    assert python("-m", "paddle.kit.tool", "-x") == "__main__ ['-x']"


def test_a_function_named_like_its_module_survives_an_import(python, write):
    write("yuloh/__init__.py")
    write("yuloh/kit/__init__.py", "from yuloh.kit.twice import twice")
    write("yuloh/kit/twice.py", "def twice(x): return 2 * x")
    code = "import paddle.kit.twice, yuloh; print(yuloh.kit.twice(4))"
    assert python("-c", code) == "8"


@pytest.mark.usefixtures("copied_alias")
def test_the_stub_of_a_package_that_is_not_installed_is_not_imported(python, write):
    write("paddle/absent/__init__.py")
    assert python("-c", "import paddle.absent").endswith("No module named 'paddle.absent'")


@pytest.mark.usefixtures("copied_alias")
@pytest.mark.parametrize("name", ["paddlepaddle", "paddlepaddle-gpu"])
def test_real_paddle_in_the_same_folder_is_an_error(python, write, name):
    write(f"{name.replace('-', '_')}-3.3.1.dist-info/METADATA")
    message = python("-c", "import paddle").splitlines()[-1]
    assert message.startswith(f"ImportError: yuloh-paddle and {name} are both installed")
    assert f"pip uninstall {name} yuloh-paddle" in message


@pytest.fixture
def start(python, write, tmp_path):
    """Run code once Python has read the alias's `.pth` file, as it does in site-packages."""
    package = Path(__file__).parents[2] / "packages/paddle"
    shutil.copy(package / "yuloh-paddle.pth", tmp_path)
    shutil.copy(package / "src/_yuloh_paddle_guard.py", tmp_path)
    write("paddle/_alias.py")
    return lambda code: python("-c", f"import site; site.addsitedir('.'); {code}").splitlines()[-1]


def test_real_paddle_installed_over_the_alias_is_an_error(start, write):
    write("paddle/__init__.py", "print('imported')")
    assert start("import paddle") == "imported"
    write("paddlepaddle-3.3.1.dist-info/METADATA")
    assert "yuloh-paddle and paddlepaddle are both installed" in start("import paddle.nn")
    assert start("import importlib.util as u; print(u.find_spec('paddle').name)") == "paddle"


def test_an_alias_that_lost_its_files_with_real_paddle_says_so(start):
    assert "has removed files of yuloh-paddle" in start("import paddle")
