"""The specification of the format, from Markdown, as the page of section 5."""

import re
from collections.abc import Iterator

import mdoc

_ITEM = r"(?m)^(?:-|\d+\.) "


def _tag(cell: str) -> Iterator[str]:
    yield ".It Xo"
    yield from mdoc.prose(cell)
    yield ".Xc"


def _table(block: str) -> Iterator[str]:
    """A list by the first column. Where there are more than two, each cell has its heading."""
    heads, _, *rows = [
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in block.splitlines()
    ]
    yield from [".Pp", *mdoc.prose(f"**{heads[0]}**" + f" / **{heads[1]}**" * (len(heads) == 2))]
    yield ".Bl -tag -width 6n"
    for first, *cells in rows:
        yield from _tag(first)
        filled = [pair for pair in zip(heads[1:], cells, strict=True) if pair[1]]
        for index, (head, cell) in enumerate(filled):
            yield from [".br"] * bool(index)
            yield from mdoc.prose(cell if len(cells) == 1 else f"*{head}*: {cell}")
    yield ".El"


def _block(block: str) -> Iterator[str]:
    if block.startswith("```"):
        yield from mdoc.literal(block.splitlines()[1:-1])
        return
    block = re.sub(r"\[([^][]+)\]\([^)]+\)", r"\1", block)
    if block.startswith("## "):
        yield ".Sh " + block[3:].upper()
    elif block.startswith("### "):
        yield ".Ss " + block[4:]
    elif block.startswith("|"):
        yield from _table(block)
    elif re.match(_ITEM, block):
        yield ".Bl -bullet" if block.startswith("-") else ".Bl -enum"
        for item in re.split(_ITEM, block)[1:]:
            yield from [".It", *mdoc.prose(item)]
        yield ".El"
    else:
        yield from [".Pp", *mdoc.prose(block)]


def render(source: str, text: str) -> str:
    title, *blocks = re.findall(r"(?s)(```.*?\n```|\S.*?)(?:\n\n|\n\Z)", text)
    body = [".Sh DESCRIPTION", *(line for block in blocks for line in _block(block))]
    see = ["ckpt-inspect 1", "ckpt-save 1", "ckpt 3"]
    return mdoc.page(["ckpt"], 5, title[2].lower() + title[3:], source, body, see)
