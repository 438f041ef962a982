"""Writes the man pages that come from other files: one for each public header, and ckpt(5).

Run it after changing a public header or docs/format.md. An argument names another folder than man/.
"""

import sys
from pathlib import Path

import format_page
import header_page

ROOT = Path(__file__).resolve().parents[2]


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "man"
    pages = {"ckpt.5": format_page.render("docs/format.md", (ROOT / "docs/format.md").read_text())}
    for layer in ("variables", "libckpt"):
        for header in (ROOT / layer).glob("**/include/ckpt/*.h"):
            if header.name != "ckpt.h":
                source = str(header.relative_to(ROOT))
                page = header_page.render(header.stem, source, header.read_text())
                pages[f"ckpt_{header.stem}.3"] = page
    for name, page in pages.items():
        (folder / name).write_text(page)


if __name__ == "__main__":
    main()
