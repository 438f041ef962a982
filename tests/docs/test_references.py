"""What the manual links to, and the names that it uses, exist."""

import re

import pytest
from pages import HEADERS, MAN_PAGES, MANUAL, ROOT

NAME = r"\b(?:ckpt|CKPT)_[A-Za-z]\w*"
# Of the build's options, and the variables of the environment.
OTHER_SOURCES = [
    ROOT / "CMakeLists.txt",
    *(
        file
        for top in ("format", "libckpt", "tests")
        for file in ROOT.glob(f"{top}/**/CMakeLists.txt")
    ),
    ROOT / "python/ckpt/_ffi/_native.py",
    ROOT / "tools/cmake/dependencies.cmake",
    *ROOT.glob("format/storage/*/*.c"),
]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    readme, *others = MANUAL
    assert {page.resolve() for page in others} <= {target for target, _ in links(readme)}


def test_the_page_on_fuzzing_lists_every_target():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/fuzzing.md").read_text())
    targets = [file.stem.removeprefix("fuzz_") for file in ROOT.glob("tests/fuzz/fuzz_*.c")]
    assert sorted(listed) == sorted(targets)


def test_the_names_in_the_manual_exist():
    sources = HEADERS + OTHER_SOURCES
    known = set(re.findall(NAME, " ".join(file.read_text() for file in sources)))
    known |= {page.stem for page in MAN_PAGES} | {"ckpt_path"}  # an argument of Lightning's
    written = [page for page in MANUAL + MAN_PAGES if not page.name.startswith("ckpt_")]
    unknown = {
        f"{page.name}: {name}"
        for page in written
        for name in re.findall(NAME, page.read_text())
        if name not in known
    }
    assert not unknown
