"""The man pages of the library and the format are current, and leave nothing out."""

import re
import subprocess
import sys

import pages
import pytest
from pages import ROOT

MAN = ROOT / "man"
HEADERS = [header for header in pages.HEADERS if header.name != "ckpt.h"]
PLUMBING = {"CKPT_API", "CKPT_PRINTF", "CKPT_SIZED", "CKPT_BEGIN_DECLS", "CKPT_END_DECLS"}


def words(text):
    return set(re.findall(r"[A-Za-z_]\w*", text))


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/manual/generate.py", tmp_path], check=True)
    fresh = {page.name: page.read_text() for page in tmp_path.iterdir()}
    kept = {page.name: page.read_text() for page in [*MAN.glob("ckpt_*.3"), MAN / "ckpt.5"]}
    stale = [name for name in fresh | kept if fresh.get(name) != kept.get(name)]
    assert not stale, "run python3 tools/manual/generate.py"


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
def test_a_page_has_all_that_its_header_says(header):
    text, page = header.read_text(), (MAN / f"ckpt_{header.stem}.3").read_text()
    functions = re.findall(r"(?m)^CKPT_API [^(]*?(\w+)\(", text)
    assert re.findall(r"(?m)^\.Nm (\w+)", page) == [f"ckpt_{header.stem}", *functions]
    assert set(functions) <= set(re.findall(r"(?m)^\.It Fn (\w+)", page))
    comments = " ".join(re.findall(r"(?s)/\*.*?\*/", text))
    assert words(comments.lower()) <= words(page.lower())
    without_macro_bodies = re.sub(r"(?m)^(#define \w+).*", r"\1", text.replace("\\\n", ""))
    names = set(re.findall(r"\b(?:ckpt|CKPT)_\w+", without_macro_bodies))
    assert names - words(page) <= PLUMBING | {f"CKPT_{header.stem.upper()}_H"}


def test_the_overview_leads_to_every_page():
    listed = re.findall(r"(?m)^\.It Xr (\w+) 3", (MAN / "ckpt.3").read_text())
    assert sorted(listed) == sorted(f"ckpt_{header.stem}" for header in HEADERS)


def test_the_format_page_has_every_word_of_the_specification():
    specification = re.sub(r"\]\([^)]*\)|(?m:^```.*)", "", (ROOT / "docs/format.md").read_text())
    assert words(specification.lower()) <= words((MAN / "ckpt.5").read_text().lower())
