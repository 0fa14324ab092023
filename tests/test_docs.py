"""The examples in the docs run, and print what the docs show."""

import doctest
import re
from pathlib import Path

import pytest

from riata.command import main

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```pycon" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


def test_the_readme_shows_the_commands_real_output(capsys):
    assert main(["fit", str(ROOT / "examples/diabetes.csv"), "--target", "y"]) == 0
    assert capsys.readouterr().out in (ROOT / "README.md").read_text("utf-8")
