"""The README, the manual, the man pages and the public headers, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MAN_PAGES = sorted(ROOT.glob("man/*.[135]"))
HEADERS = [
    header
    for layer in ("variables", "libckpt")
    for header in sorted((ROOT / layer).glob("**/include/ckpt/*.h"))
]
OURS = re.compile(r"(?m)^(mpirun .*)?(build/bin/)?(ckpt-(save|inspect|run)|train-example)\b")


class Example(NamedTuple):
    language: str  # as after a fence. `output` is what the program before it prints
    text: str


def _fenced(text):
    for found in re.finditer(r"(?ms)^( *)(?:```|~~~)([^\n]*)\n(.*?)^ *(?:```|~~~)$", text):
        follows_program = re.search(r"(?s)\n```c\n(?:(?!```).)*```\n+\Z", text[: found.start()])
        language = "output" if found[2] == "text" and follows_program else found[2]
        yield Example("indented" if found[1] else language, found[3])


def _displayed(text):
    display = r"(?ms)^(?:\.Dl (.*?\n)|(It prints[^\n]*\n)?\.Bd -literal.*?\n(.*?)^\.Ed)"
    for line, prints, block in re.findall(display, text):
        language = "output" if prints else "c" if block.startswith("#include") else "sh"
        yield Example(language, (line + block).replace(r"\e", "\\"))


def examples(page):
    return [*(_fenced if page.suffix == ".md" else _displayed)(page.read_text())]


def is_command(example):
    return example.language == "sh" and bool(OURS.search(example.text))
