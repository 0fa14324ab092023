"""The examples in the docs run, and print what the docs show."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

from riata.command import main

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```pycon" in page.read_text("utf-8")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, monkeypatch, tmp_path):
    """A page's Python runs first, since it writes the files that its commands read."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        if line.startswith("riata "):
            assert main(shlex.split(line)[1:]) == 0


def test_the_readme_shows_the_commands_real_output(capsys):
    assert main(["fit", str(ROOT / "examples/diabetes.csv"), "--target", "y"]) == 0
    assert capsys.readouterr().out in (ROOT / "README.md").read_text("utf-8")
