"""The Python blocks of each page run, in order, as one script in an empty folder.

A comment in the page changes that:

    <!-- needs: gpu -->      the next block runs only where there is a card
    <!-- needs: network -->  the next block is only compiled
    <!-- ranks: 2 -->        the script runs as a job of so many ranks
"""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import yuloh

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")])
BLOCK = re.compile(r"^(?:<!-- needs: (\w+) -->\n+)?```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
RANKS = re.compile(r"^<!-- ranks: (\d+) -->$", re.MULTILINE)


def script(page):
    """Return the blocks that can run here, each on the lines that it has in the page."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        compile(block[2], str(page), "exec")
        if {None: True, "gpu": yuloh.cuda.is_available(), "network": False}[block[1]]:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


def written(page, folder):
    # `to_static` reads a function's source from its file.
    file = folder / f"page_{page.stem}.py"
    file.write_text(script(page), encoding="utf-8")
    return file


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_of_a_page_runs(page, tmp_path):
    file = written(page, tmp_path)
    if not file.read_text(encoding="utf-8"):
        pytest.skip("every block needs a card or the network")
    ranks = RANKS.search(page.read_text(encoding="utf-8"))
    launch = ["-m", "yuloh.distributed.launch", "--nproc_per_node", ranks[1]] if ranks else []
    command = [sys.executable, "-W", "error", *launch, file]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def test_blocks_keep_their_lines_and_marked_ones_are_left_out(tmp_path):
    page = tmp_path / "page.md"
    blocks = "```python\na = 1\n```\n", "<!-- needs: network -->\n\n```python\nb = 2\n```\n"
    page.write_text(f"# Title\n{blocks[0]}{blocks[1]}{blocks[0]}")
    lines = enumerate(script(page).splitlines(), 1)
    assert [(number, line) for number, line in lines if line] == [(3, "a = 1"), (11, "a = 1")]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/(\w+\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_readme_learns_its_slope(tmp_path):
    yuloh.seed(0)
    assert float(runpy.run_path(str(written(ROOT / "README.md", tmp_path)))["loss"]) < 0.01


def test_the_operation_that_the_guide_adds(tmp_path):
    names = runpy.run_path(str(written(ROOT / "docs/architecture.md", tmp_path)))
    values = np.linspace(-3, 3, 5000)
    x = yuloh.to_tensor(values, stop_gradient=False)
    y = names["softsign_"](x.clone())
    np.testing.assert_allclose(y.numpy(), values / (1 + abs(values)))
    np.testing.assert_allclose(yuloh.grad(y, x)[0].numpy(), (1 + abs(values)) ** -2)


def test_the_typed_script_runs(tmp_path):
    command = [sys.executable, "-W", "error", ROOT / "tests/typing/user/training.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
