"""The manual's examples, and the example scripts, run as written."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from matplotlib.image import imread
from real_data import outside_path
from typer.testing import CliRunner

from covary.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
NEEDS = {"cokriging": "meuse.csv", "exchange_rates": "ecb_fx_daily.csv"}
COMMAND = re.compile(
    r"^(?:covary|python3 .*/covary) ((?:fit|predict|sample|check) .*)$", re.MULTILINE
)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in PAGES[p]], ids=lambda p: p.name)
def test_python_examples(page):
    source = PAGES[page].replace("```", "")
    examples = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if COMMAND.search(PAGES[p])], ids=lambda p: p.name
)
def test_commands(page):
    for command in COMMAND.findall(PAGES[page]):
        result = CliRunner().invoke(app, shlex.split(command))
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[page]):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)$", PAGES[path], re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_example_ends_in_a_picture(python, script):
    data = [outside_path(NEEDS[script.stem])] if script.stem in NEEDS else []
    python(script, *data, PYTHONUTF8="1")
    assert imread(f"{script.stem}.png").std() > 0.05
