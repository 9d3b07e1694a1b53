"""Run the commands and code of the README and the tutorial, in order, in an empty folder.

A block whose first line is a comment that names a file is saved as that file. Other `sh` and
`python` blocks are run, except those that install or call make, since they would run these tests.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
INSTALLS = re.compile(r"^(make|pip|git clone|python3? -m (venv|pip))\b", re.MULTILINE)
SMALLER = {  # scripts/check-wheel runs the tutorial's study as it is written
    "--megabytes 2": "--megabytes 0.2",
    "megabytes = 0.5": "megabytes = 0.02",
    "seeds = 3": "seeds = 1",
    "--figures pdf": "--figures pdf --workers 1",
}
INTERPRETERS = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-c"]}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_blocks_run(page, tmp_path):
    shutil.copy(ROOT / "README.md", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = 0
    for language, code in BLOCK.findall((ROOT / page).read_text("utf-8")):
        for old, new in SMALLER.items():
            code = code.replace(old, new)
        if named := FILE_NAME.match(code):
            (tmp_path / named[1]).write_text(code, "utf-8")
        elif language == "python" or (language == "sh" and not INSTALLS.search(code)):
            done = subprocess.run(
                [*INTERPRETERS[language], code],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=900,
            )
            assert done.returncode == 0, f"{code}\n{done.stderr}"
            ran += 1
    assert ran


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = BLOCK.sub("", page.read_text("utf-8"))
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
