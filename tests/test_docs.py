"""The manual's examples, and the example scripts, run as written."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
from matplotlib.image import imread
from real_data import outside_path

ROOT = Path(__file__).parents[1]
manual = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_pictures.py")))
PAGES = {page: page.read_text(encoding="utf-8") for page in manual.PAGES}
NEEDS = {"cokriging": "meuse.csv", "exchange_rates": "ecb_fx_daily.csv"}


def headings_of(page):
    return re.findall(r"^#+ (.*)$", PAGES[page], re.MULTILINE)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_make_the_pictures_shown(page):
    manual.run_examples(page)
    manual.run_commands(page)
    by_scripts = tuple(Path(script).stem for script in manual.SCRIPT.findall(PAGES[page]))
    for name in manual.PICTURE.findall(PAGES[page]):
        assert name.startswith(by_scripts) or imread(name).std() > 0.05


def test_every_picture_is_shown():
    shown = {name for text in PAGES.values() for name in manual.PICTURE.findall(text)}
    assert {path.name for path in (ROOT / "docs" / "images").iterdir()} == shown


@pytest.mark.parametrize(
    "term", ["heteroscedastic", "anisotropy", "hyperparameter", "derivative observations"]
)
def test_a_standard_term_has_a_heading(term):
    """Sphinx's search links straight to a heading only if the query is at least half of it."""
    headings = [heading.lower() for page in PAGES for heading in headings_of(page)]
    assert any(term in heading and len(heading) <= 2 * len(term) for heading in headings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[page]):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in map(anchor_of, headings_of(path))


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
@pytest.mark.exhaustive
def test_an_example_ends_in_a_picture(python, script):
    data = [outside_path(NEEDS[script.stem])] if script.stem in NEEDS else []
    python(script, *data, PYTHONUTF8="1")
    assert imread(f"{script.stem}.png").std() > 0.05
