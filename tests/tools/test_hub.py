"""Models from folders, and from a server on this machine."""

import functools
import hashlib
import http.server
import shutil
import sys
import threading

import numpy as np
import pytest

import yuloh
from yuloh import hub

CONF = '''dependencies = ["numpy"]
def scaled(by=1):
    """A number."""
    import hub_helper
    return hub_helper.NUMBER * by
def _hidden(): ...
'''


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("YULOH_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "nets-main"
    folder.mkdir()
    (folder / "hubconf.py").write_text(CONF, encoding="utf-8-sig")
    (folder / "hub_helper.py").write_text("NUMBER = 3")
    yield folder
    sys.modules.pop("hub_helper", None)


@pytest.fixture
def site(tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(hub, "_SITES", {"github": (url + "/{}/{}.zip", "main")})
        yield url
        server.shutdown()


def test_a_folder(repo):
    before = list(sys.path)
    assert hub.list(repo, "local") == ["scaled"]
    assert hub.help(repo, "scaled", "local") == "A number."
    assert hub.load(repo, "scaled", "local", by=2) == 6
    with pytest.raises(RuntimeError, match=r"no model 'net'; it has \['scaled'\]"):
        hub.load(repo, "net", "local")
    with pytest.raises(FileNotFoundError, match="no hubconf"):
        hub.list(repo.parent, "local")
    (repo / "hubconf.py").write_text("dependencies = ['no_such.package']")
    with pytest.raises(RuntimeError, match=r"missing: no_such\.package"):
        hub.list(repo, "local")
    assert sys.path == before


def test_a_repository_is_kept_until_it_is_reloaded(repo, site):
    def publish():
        shutil.make_archive(repo.parent / "me/nets/main", "zip", repo.parent, repo.name)

    publish()
    assert hub.load("me/nets", "scaled") == 3
    (repo / "hubconf.py").write_text("def other(): ...")
    publish()
    assert hub.list("me/nets:main") == ["scaled"]
    assert hub.list("me/nets", force_reload=True) == ["other"]
    for name in ("nets", "../nets", "me/..", "me/nets:../x", "me/nets?x"):
        with pytest.raises(ValueError, match="owner/name"):
            hub.list(name)


def test_a_state_dict(repo, site, tmp_path):
    yuloh.save({"w": yuloh.ones([2])}, repo / "w.pdparams")
    digest = hashlib.sha256((repo / "w.pdparams").read_bytes()).hexdigest()[:8]
    for name in (digest, "00000000"):
        shutil.copy(repo / "w.pdparams", tmp_path / f"w-{name}.pdparams")
    good = f"{site}/w-{digest}.pdparams"
    assert hub.load_state_dict_from_url(good, check_hash=True)["w"].tolist() == [1, 1]
    state = hub.load_state_dict_from_url(good, tmp_path / "mine", True, "net.pdparams", "numpy")
    assert isinstance(state["w"], np.ndarray)
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["net.pdparams"]
    with pytest.raises(ValueError, match="has the SHA-256"):
        hub.load_state_dict_from_url(f"{site}/w-00000000.pdparams", check_hash=True)
    with pytest.raises(ValueError, match="has the SHA-256"):  # a file that is there is checked too
        hub.load_state_dict_from_url(f"{site}/w-00000000.pdparams", repo, True, "w.pdparams")


def test_two_repositories_with_a_module_of_one_name(repo):
    other = shutil.copytree(repo, repo.parent / "other")
    (other / "hub_helper.py").write_text("NUMBER = 50")
    assert [hub.load(each, "scaled", "local") for each in (repo, other, repo)] == [3, 50, 3]
