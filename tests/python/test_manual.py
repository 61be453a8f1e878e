"""Runs the commands and the Python of the README and of the JAX tutorial, as they are written.

Those that build and install take a quarter of an hour, and run only with WEFT_TEST_INSTALL=1. The
others then use what they installed. tests/docs/check_docs.py runs the C++.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import weft

ROOT = Path(__file__).resolve().parents[2]
INSTALLS = os.environ.get("WEFT_TEST_INSTALL") == "1"


def blocks_of(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    plain = {k: v for k, v in os.environ.items() if k not in ("JAX_PLATFORMS", "WEFT_FLAGS")}
    folders = [Path(sys.executable).parent, Path(weft.__file__).parent / "native"]
    if INSTALLS:
        folders = [tmp_path_factory.mktemp("venv") / "bin"]
        subprocess.run([sys.executable, "-m", "venv", folders[0].parent], check=True)
        plain.pop("PYTHONPATH", None)
    return plain | {"PATH": os.pathsep.join([*map(str, folders), plain["PATH"]])}


@pytest.mark.parametrize("page", ["README.md", "docs/jax-tutorial.md"])
def test_page(page, environment, tmp_path):
    text = (ROOT / page).read_text()
    for program in blocks_of(text, "python"):
        (tmp_path / re.match(r"# (\w+\.py)\n", program)[1]).write_text(program)
    printed = ""
    for command in "".join(blocks_of(text, "sh")).splitlines():
        is_in_checkout = command.startswith(("./dev", "pip"))
        if command.startswith("./dev test") or (is_in_checkout and not INSTALLS):
            continue  # The first is what runs this.
        folder = ROOT if is_in_checkout else tmp_path
        printed += subprocess.check_output(
            command, shell=True, cwd=folder, env=environment, text=True
        )
    # What the page quotes of a report, but for its numbers.
    for quoted in blocks_of(text, "text"):
        assert re.search(r"^1\. .*", quoted, re.MULTILINE)[0] in printed
    assert "a call" in printed
