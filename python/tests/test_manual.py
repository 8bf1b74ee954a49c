"""The Python programs of the manual run."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import PROJECT

BLOCK = re.compile(r"^```python\n(.*?)^```", flags=re.DOTALL | re.MULTILINE)
PAGES = [PROJECT / "README.md", PROJECT / "python/README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
# The blocks of a page build on each other, so they are one program.
PROGRAMS = {
    str(page.relative_to(PROJECT)): "\n".join(blocks)
    for page in PAGES
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


def test_the_programs_are_found():
    assert {"docs/first-steps/pytorch.md", "docs/reference/python.md"} <= PROGRAMS.keys()


@pytest.mark.parametrize("page", PROGRAMS)
def test_the_code_of_a_page_runs(page, tmp_path):
    (tmp_path / "data").symlink_to(PROJECT / "data")
    shutil.copytree(PROJECT / "tests/fixtures/pets", tmp_path / "pets")
    subprocess.run([sys.executable, "-c", PROGRAMS[page]], cwd=tmp_path, check=True)
