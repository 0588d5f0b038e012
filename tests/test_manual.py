"""The manual is true: its examples run, and its list of settings is the program's."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    str(page.relative_to(ROOT)): blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_shell_examples_of_a_page_run_in_order(page, folder):
    for name in ("sample_data", "configs"):
        shutil.copytree(ROOT / name, name)
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", "\n".join(EXAMPLES[page])],
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()


def test_the_python_examples_run(folder):
    text = (ROOT / "docs" / "python.md").read_text("utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), names := {})
    assert names["rebuilt"].shape == names["signals"].shape


def test_links_and_named_modules_exist():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text("utf-8")
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
        for module in re.findall(r"`([\w/]+\.py)`", text.partition("## Adding a")[0]):
            places = (ROOT / "dictlearn_cli").glob(f"**/{module}")
            assert (ROOT / module).exists() or any(places), f"{page.name}: {module}"


def test_the_page_of_commands_is_up_to_date():
    script = [sys.executable, ROOT / "tools" / "write_commands_page.py", "--check"]
    assert subprocess.run(script).returncode == 0, "run python tools/write_commands_page.py"
