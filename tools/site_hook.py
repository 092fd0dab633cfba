"""An MkDocs hook that adds the README, the files that pages link to, and the API reference.

Pages link to each other as they lie in the repository, so that they also read well there.
"""

import posixpath
import re

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import reference
from workspace import ROOT

LINK = re.compile(r"(?<=\]\()(?!\w+:)[\w./-]+(?=(#[\w-]+)?\))")
RENAMED = {"README.md": "index.md", "CONTRIBUTING.md": "contributing.md"}
_origins: dict[str, str] = {}  # each page's path in the repository


def address(path: str) -> str:
    """Return where a file of the repository lies in the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return RENAMED.get(path, f"files/{path.removesuffix('.md').replace('README', 'about')}.md")


def target(origin: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), link))


def on_files(files: Files, config: MkDocsConfig) -> Files:
    _origins.clear()
    waiting = [*RENAMED, *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    while waiting:
        path = waiting.pop()
        if address(path) in _origins or not (ROOT / path).is_file():
            continue  # MkDocs reports the link to a missing file
        _origins[address(path)] = path
        text = (ROOT / path).read_text(encoding="utf-8")
        if path.endswith(".md"):
            waiting += [target(path, link[0]) for link in LINK.finditer(text)]
        else:
            text = f"# {path}\n\n````{'python' if path.endswith('.py') else 'text'}\n{text}````\n"
        if not path.startswith("docs/"):
            files.append(File.generated(config, address(path), content=text))

    groups: dict[str, list[dict[str, str]]] = {}
    for name, text in reference.pages().items():
        files.append(File.generated(config, f"api/{name}.md", content=text))
        group = ".".join(name.split(".")[:2])
        groups.setdefault(group, []).append({name: f"api/{name}.md"})
    entries = [pages[0] if len(pages) == 1 else {group: pages} for group, pages in groups.items()]
    config.nav = [*(config.nav or []), {"API reference": entries}]
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = page.file.src_uri
    if here not in _origins:
        return markdown

    def moved(link: re.Match[str]) -> str:
        there = address(target(_origins[here], link[0]))
        return posixpath.relpath(there, posixpath.dirname(here) or ".")

    return LINK.sub(moved, markdown) if _origins[here].endswith(".md") else markdown
