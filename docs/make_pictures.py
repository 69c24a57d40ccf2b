"""Remake the manual's pictures: python docs/make_pictures.py [PAGE ...]

A picture comes from the examples or commands of the page that shows it, or else from a script in
examples/ that the page links to.
"""

import contextlib
import doctest
import re
import runpy
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
from PIL import Image
from typer.testing import CliRunner

from covary.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(
    r"^(?:covary|python3 .*/covary) ((?:fit|predict|sample|check) .*)$", re.MULTILINE
)
PICTURE = re.compile(r"!\[[^\]]*\]\((?:docs/)?images/([^)]*)\)")
SCRIPT = re.compile(r"\]\(\.\./(examples/\w+\.py)\)")
STYLE = {"figure.figsize": (7, 3.2), "figure.constrained_layout.use": True, "savefig.dpi": 100}
MAX_WIDTH = 900  # pixels
MAX_BYTES = 60_000


def run_examples(page):
    """Run the page's Python examples in the current folder, and check what they print."""
    source = page.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


def run_commands(page):
    """Run the page's shell commands in the current folder."""
    for command in COMMAND.findall(page.read_text(encoding="utf-8")):
        result = CliRunner().invoke(app, shlex.split(command))
        assert result.exit_code == 0, result.output


def compress(source, target):
    """Write a copy with the largest palette that keeps the file small."""
    with Image.open(source) as original:
        image = original.convert("RGB")
    image.thumbnail((MAX_WIDTH, image.height), Image.Resampling.LANCZOS)
    for colours in (256, 128, 64):
        reduced = image.quantize(colours, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        reduced.save(target, optimize=True)
        if target.stat().st_size <= MAX_BYTES:
            break


def make_pictures(page):
    """Run the page in an empty folder, and keep the pictures that it shows."""
    text = page.read_text(encoding="utf-8")
    names = PICTURE.findall(text)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples" / "data", "examples/data")
        if names:
            run_examples(page)
            run_commands(page)
        for script in dict.fromkeys(SCRIPT.findall(text)):
            if f"{Path(script).stem}.png" in names:
                runpy.run_path(str(ROOT / script), run_name="__main__")
        for name in names:
            compress(name, ROOT / "docs" / "images" / name)
    plt.close("all")


if __name__ == "__main__":
    mpl.use("agg")
    mpl.rcParams.update(STYLE)
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        make_pictures(page)
