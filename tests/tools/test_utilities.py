"""Readers, versions and the small tools."""

import collections
import itertools
import os
from pathlib import Path

import pytest

import yuloh
from yuloh import reader, utils

forks = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def numbers(count):
    return lambda: iter(range(count))


def failing():
    yield 1
    raise ValueError("the disk is gone")


def test_plain_readers():
    assert list(yuloh.batch(numbers(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]
    assert list(reader.chain(numbers(2), reader.firstn(itertools.count, 3))()) == [0, 1, 0, 1, 2]
    assert list(reader.map_readers(pow, numbers(4), numbers(3))()) == [1, 1, 4]
    cached = reader.cache(iter([1, 2]).__iter__)
    assert list(cached()) == list(cached()) == [1, 2]
    mixed = list(reader.shuffle(numbers(100), 50)())
    assert sorted(mixed[:50]) + sorted(mixed[50:]) == list(range(100)) != mixed
    pairs = (lambda: [(1, None)], numbers(2))
    assert list(reader.compose(*pairs, check_alignment=False)()) == [(1, None, 0)]
    with pytest.raises(reader.ComposeNotAligned):
        list(reader.compose(*pairs)())
    with pytest.raises(ValueError, match="batch_size must be positive"):
        yuloh.batch(numbers(1), 0)


@forks
@pytest.mark.parametrize(
    "wrap",
    [
        lambda r: reader.buffered(r, 1),
        lambda r: reader.xmap_readers(lambda x: x, r, 3, 2, order=True),
        lambda r: reader.multiprocess_reader([r]),
    ],
)
def test_readers_that_work_ahead(wrap):
    assert list(wrap(lambda: [*range(50), None])()) == [*range(50), None]
    assert list(reader.firstn(wrap(itertools.count), 2)()) == [0, 1]
    with pytest.raises(ValueError, match="the disk is gone"):
        list(wrap(failing)())


@forks
def test_unordered_readers():
    assert sorted(reader.xmap_readers(abs, numbers(40), 4, 3)()) == list(range(40))
    assert sorted(reader.multiprocess_reader([numbers(2), numbers(3)])()) == [0, 0, 1, 1, 2]
    with pytest.raises(ValueError, match="status 3"):
        list(reader.multiprocess_reader([lambda: os._exit(3)])())


def test_nests():
    pair = collections.namedtuple("pair", "x y")
    nest = {"b": pair(2, [3]), "a": 1}
    assert utils.pack_sequence_as(nest, "123") == {"b": pair("2", ["3"]), "a": "1"}
    assert utils.map_structure(str, nest)["b"].x == "2"
    utils.assert_same_structure([1], (2,), check_types=False)
    with pytest.raises(TypeError):
        utils.assert_same_structure([1], (2,))
    with pytest.raises(ValueError, match="differ"):
        utils.assert_same_structure([1], [[2]])
    with pytest.raises(ValueError, match="3 leaves"):
        utils.pack_sequence_as(nest, [1])


def test_requirements():
    assert utils.deprecated()(abs)(-1) == 1
    with pytest.warns(FutureWarning, match="abs is deprecated since 2. Use fabs"):
        utils.deprecated("fabs", "2", level=1)(abs)(-1)
    with pytest.raises(RuntimeError, match="deprecated"):
        utils.deprecated(level=2)(abs)(-1)
    assert utils.try_import("os") is os
    with pytest.raises(ImportError, match="pip install no_such_module"):
        utils.try_import("no_such_module")
    utils.require_version("2.6", "3.10")
    with pytest.raises(RuntimeError, match=r"3\.10 or later"):
        utils.require_version("3.10")


def test_version_and_headers(capsys):
    version = yuloh.version
    assert f"{version.major}.{version.minor}.{version.patch}" == yuloh.__version__
    version.show()
    assert yuloh.__version__ in capsys.readouterr().out
    assert Path(yuloh.sysconfig.get_include(), "yuloh/extension.h").is_file()
