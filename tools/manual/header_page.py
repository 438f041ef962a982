"""A public header as a page of section 3.

The header's first comment starts with a sentence that sums it up. After that, a comment describes
the declarations that follow it, up to the next empty line.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import mdoc

_COMMENT = r"/\*(?:(?!\*/).)*\*/"
_PIECE = re.compile(
    rf"""(?P<comment>{_COMMENT})
       | (?P<gap>\n\n)
       | \#ifdef\ __cplusplus.*?\#endif
       | \#define\ (?P<define>(?:\\\n|[^\n])*)
       | \#[^\n]* | CKPT_(?:BEGIN|END)_DECLS
       | (?P<compound>(?:typedef\ )?(?:enum|struct)[\w ]*\{{.*?\n\}}[\w ]*;)
       | (?P<declaration>\w[^;]*);""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(
    rf"(?P<gap>\n?)\n\ *(?:(?P<comment>{_COMMENT})"
    rf"|(?P<code>[A-Z_0-9]+\ =[^,/\n]+|\w[^;]*)[,;]?(?:\ *(?P<note>{_COMMENT}))?)",
    re.DOTALL,
)
_PLUMBING = re.compile(r"CKPT_(API|PRINTF|\w+_H)\b")


class Function(NamedTuple):
    result: str
    name: str
    parameters: list[str]

    @classmethod
    def parse(cls, text: str) -> "Function":
        text = re.sub(r"^CKPT_API |^typedef | CKPT_PRINTF.*", "", " ".join(text.split()))
        found = re.fullmatch(r"(.*?) ?(\(\*\w+\)|\w+)\((.*)\)", text)
        if not found:
            raise ValueError(f"not a function: {text}")
        return cls(found[1], found[2], found[3].split(", "))

    def prototype(self) -> str:
        return " ".join(f'"{part}"' for part in [self.name, *self.parameters])

    def call(self) -> str:
        names = [re.sub(r".*[ *]|\[.*", "", each) for each in self.parameters if each != "void"]
        return " ".join([self.name, *names])


def _paragraphs(comment: str) -> list[str]:
    return re.sub(r"(?m)^ \*( |$)", "", comment[2:-2]).strip().split("\n\n")


def _describe(comment: str) -> Iterator[str]:
    for index, paragraph in enumerate(_paragraphs(comment)):
        yield from [".Pp"] * bool(index)
        yield from mdoc.prose(paragraph, "Fa")


def _member_tag(code: str) -> str:
    if "(" in code:
        function = Function.parse(code)
        return f'.It Ft "{function.result}" Fn {function.prototype()}'
    if " = " in code:
        name, value = code.strip().split(" = ")
        return f".It Dv {name} No = {value}"
    kind, names = re.split(r"(?<=[ *])(?=[\w\[\]]+(?:, \w+)*$)", code, maxsplit=1)
    return f'.It Vt "{kind.strip()}" {"Ns " * kind.endswith("*")}Va {mdoc.argument(names)}'


def _members(body: str) -> Iterator[str]:
    """A comment above one member describes it, and one above several introduces them."""
    runs: list[tuple[str, list[re.Match[str]]]] = []
    for found in _MEMBER.finditer(body):
        if found["comment"] or found["gap"] or not runs:
            runs.append((found["comment"] or "", []))
        if found["code"]:
            runs[-1][1].append(found)
    for comment, members in runs:
        if comment and (len(members) != 1 or members[0]["note"]):
            yield from [".Pp", *_describe(re.sub(r"\n +\*", "\n *", comment))]
            comment = ""
        if members:
            yield from [".Pp", ".Bl -tag -width 4n -compact"]
            for member in members:
                yield _member_tag(member["code"])
                if note := member["note"] or comment:
                    yield from _describe(re.sub(r"\n +\*", "\n *", note))
            yield ".El"


def _stem(enumeration: str) -> str:
    return str(re.findall(r"(CKPT_[A-Z]+_)\w+ = ", enumeration)[0])


def _tag(piece: re.Match[str]) -> str:
    if text := piece["define"]:
        name, _, value = re.split(r"^(\w+(?:\(.*?\))?)( |$)", text)[1:]
        if "(" not in name:
            return f".It Dv {name} No = {mdoc.argument(value)}"
        return ".It Fn " + " ".join(re.findall(r"[\w.]+", name))
    if text := piece["compound"]:
        named = re.search(r"(\w+);$", text)
        return f".It Vt {named[1]}" if named else f".It Dv {_stem(text)}*"
    text = piece["declaration"]
    if "(" not in text:
        return f".It Vt {text.split()[-1]}"
    function = Function.parse(text)
    if text.startswith("typedef"):
        return f'.It Ft "typedef {function.result}" Fn {function.prototype()}'
    return f".It Fn {function.call()}"


def _entry(comment: str, pieces: list[re.Match[str]]) -> Iterator[str]:
    yield ".Pp"
    if not pieces:
        yield from _describe(comment)
        return
    yield ".Bl -tag -width 4n -compact"
    yield from map(_tag, pieces)
    if comment:
        yield from _describe(comment)
    if compound := pieces[-1]["compound"]:
        members = list(_members(compound[compound.index("{") + 1 : compound.rindex("\n")]))
        yield from members if comment else members[1:]
    yield ".El"


def _is_shown(piece: re.Match[str]) -> bool:
    if piece["define"]:
        return not _PLUMBING.match(piece["define"])
    return bool(piece["compound"] or piece["declaration"]) and not piece[0].startswith("struct DL")


def _entries(pieces: list[re.Match[str]]) -> Iterator[str]:
    comment, shown = "", []
    for piece in pieces:
        if _is_shown(piece):
            shown.append(piece)
        if piece["gap"] or piece["comment"] or piece["compound"]:
            if comment or shown:
                yield from _entry(comment, shown)
            comment, shown = piece["comment"] or "", []


def render(name: str, source: str, text: str) -> str:
    """The page for <ckpt/NAME.h>, whose path is `source`."""
    opening, *pieces = _PIECE.finditer(text)
    summary, *introduction = _paragraphs(opening["comment"])
    summary = " ".join(summary.split()).rstrip(".")
    functions = [Function.parse(piece[0][:-1]) for piece in pieces if piece[0][:8] == "CKPT_API"]
    body = [".Sh SYNOPSIS", f".In ckpt/{name}.h"]
    for function in functions:
        body += [f".Ft {function.result}", f".Fn {function.prototype()}"]
    body.append(".Sh DESCRIPTION")
    for paragraph in introduction:
        body += [".Pp", *mdoc.prose(paragraph, "Fa")]
    body += _entries(pieces)
    related = {"status", *re.findall(r"<ckpt/(\w+)\.h>", text)} - {name}
    return mdoc.page(
        [f"ckpt_{name}", *(function.name for function in functions)],
        3,
        summary[0].lower() + summary[1:],
        source,
        body,
        ["ckpt 3", *(f"ckpt_{other} 3" for other in related)],
    )
