"""The manual's pages, and the snippets on them."""

import re
from textwrap import dedent
from typing import NamedTuple

from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Snippet(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        """The file that its first line says to save it as, if any."""
        named = re.match(r"# (\S+\.\w+)\n", self.text)
        return named and named[1]


def snippets_of(page):
    return [Snippet(language, dedent(text)) for language, text in FENCE.findall(page.read_text())]
