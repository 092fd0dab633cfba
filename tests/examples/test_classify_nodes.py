import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "classify_nodes.py"


def test_two_labels_place_nearly_every_member(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert int(capsys.readouterr().out.splitlines()[-1].split()[0]) >= 29
