"""Checks the manual against the product: check_docs.py WEFT COMPILER FLAG...

A C++ block is an excerpt of a source file, which the build compiles, or else it is compiled here,
within the scope of the page's blocks before it. The pages in RUN stand alone, and are run too; the
others may use the names of context.h. Links must lead somewhere, and flags must exist.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
RUN = {"README.md", "tutorial.md"}
WEFT, *COMPILER = sys.argv[1:]

# What cannot stand inside a function: includes, structs and functions.
DEFINITION = re.compile(
    r"^(?:#include.*|using .*|[\w:<>]+ \w+\(.*\) \{ .* \}"
    r"|(?:struct \w+|[\w:<>]+ \w+\(.*\)) \{\n(?:.*\n)*?\};?)$",
    re.MULTILINE,
)


def squeezed(code):
    return " ".join(code.split())


@functools.cache
def sources():
    folders = [path for path in ROOT.iterdir() if (path / "CMakeLists.txt").exists()]
    return [squeezed(file.read_text()) for path in folders for file in path.rglob("*.cc")]


def code_of(page):
    """The page's blocks as definitions, and as the body of a function."""
    text = page.read_text()

    def place(offset):
        return f'\n#line {text.count(chr(10), 0, offset) + 1} "{page}"\n'

    definitions, body, depth = "", "", 0
    for block in re.finditer(r"^```cpp\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if page.name not in RUN and any(squeezed(block[1]) in source for source in sources()):
            continue
        for found in DEFINITION.finditer(block[1]):
            definitions += place(block.start(1) + found.start()) + found[0]
        body += "{" + place(block.start(1))
        body += DEFINITION.sub(lambda found: "\n" * found[0].count("\n"), block[1])
        depth += 1
    return definitions + "\n", body + "}" * depth


def succeeds(command, folder):
    environment = os.environ | {"WEFT_CACHE_DIR": folder}
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode == 0


def check_code(folder):
    compiler = [*COMPILER, "-std=c++20"]
    libraries = Path(WEFT).parent.parent / "lib"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lweft", "-lweft_runtime"]
    fragments = f'#include "{Path(__file__).resolve().with_name("context.h")}"\n'
    for number, page in enumerate(PAGES):
        definitions, body = code_of(page)
        if page.name not in RUN:
            definitions = re.sub(r"#include.*", "", definitions)
            fragments += f"namespace page{number} {{{definitions}void run() {{{body}}}}}\n"
            continue
        main = "" if "int main(" in definitions else f"int main() {{{body}}}\n"
        Path(folder, "page.cc").write_text(definitions + main)
        commands = [[*compiler, "page.cc", "-o", page.stem, *link], [f"./{page.stem}"]]
        for line in re.findall(rf"^.* \./{page.stem}$", page.read_text(), re.MULTILINE):
            commands.append(["sh", "-c", line])
        if not all(succeeds(command, folder) for command in commands):
            yield f"{page.name}: its program fails"
    Path(folder, "fragments.cc").write_text(fragments)
    if not succeeds([*compiler, "-fsyntax-only", "fragments.cc"], folder):
        yield "a block of C++ does not compile"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def check_links():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "code", page.read_text(), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                yield f"{page.name}: the link {link} leads nowhere"
        if page.parent.name == "docs" and f"(docs/{page.name})" not in PAGES[0].read_text():
            yield f"README.md does not list {page.name}"


@functools.cache
def help_of(*command):
    return subprocess.check_output([WEFT, *command, "--help"], text=True)


def flags_in(help_text):
    flags = re.findall(r"^  --(\[no\])?(\w+)", help_text, re.MULTILINE)
    return {name for _, name in flags} | {"no" + name for switch, name in flags if switch}


def check_flags():
    commands = re.findall(r"^  ([a-z]+) ", help_of(), re.MULTILINE)
    texts = {page.name: page.read_text() for page in PAGES}
    texts |= {f"weft {command} --help": help_of(command) for command in commands}
    for where, text in texts.items():
        for command, rest in re.findall(rf"\bweft ({'|'.join(commands)}) ([^`\n#]*)", text):
            for flag in set(re.findall(r"--(\w+)", rest)) - flags_in(help_of(command)) - {"help"}:
                yield f"{where}: weft {command} has no --{flag}"
    for command in commands:
        if f"Examples:\n  weft {command} " not in help_of(command):
            yield f"weft {command} --help has no example"
    options = help_of("run").partition("For every command:")[2]
    for option in re.findall(r"^  --(?:\[no\])?(\w+)", options, re.MULTILINE):
        if not re.search(rf"`--(\[no\]|no)?{option}\b", texts["flags.md"]):
            yield f"flags.md does not describe --{option}"


with tempfile.TemporaryDirectory() as scratch:
    sys.exit("\n".join([*check_links(), *check_flags(), *check_code(scratch)]) or None)
