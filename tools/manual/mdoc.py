"""Prose and code as lines of mdoc, the language of the man pages."""

import re
import textwrap
from collections.abc import Iterable, Iterator

DATE = "December 25, 2026"

# What gets a macro of its own, with the text that touches it on either side.
_MARKED = re.compile(
    r"""(?P<before>[^\s`*]*?)
        (?: `(?P<code>[^`]+)`
          | \*\*(?P<Sy>[^*]+)\*\*
          | (?<![\w*])\*(?P<Em>\w[^*]*)\*
          | \b(?P<Fn>\w+)\(\)
          | <(?P<In>ckpt/\w+\.h)>
          | \b(?P<Dv>CKPT_\w+|NULL\b)
        )
        (?P<after>[^\s`]*)""",
    re.VERBOSE,
)


def escape(text: str) -> str:
    text = text.replace("\\", r"\e")
    return re.sub(r"[^\x00-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)


def argument(text: str) -> str:
    """One argument of a macro, which is taken neither for a macro nor for punctuation."""
    text = escape(text).replace('"', r"\(dq")
    if re.fullmatch(r"[A-Z][a-z]{1,2}|\W.*", text):
        text = r"\&" + text
    if re.search(r"[.,:;?!)\]|]$", text):
        text += r"\&"
    return f'"{text}"' if " " in text else text


def _text_line(line: str) -> str:
    return (r"\&" if line.startswith((".", "'")) else "") + line


def _sentences(text: str) -> Iterator[str]:
    for sentence in re.split(r"(?<=[.?!])\s+(?=[^a-z])", escape(text).replace("--", r"\-\-")):
        lines = textwrap.wrap(sentence.strip(), 76, break_long_words=False, break_on_hyphens=False)
        yield from map(_text_line, lines)


def _macro(found: re.Match[str], code: str) -> str:
    name = next(key for key in ("code", "Sy", "Em", "Fn", "In", "Dv") if found[key])
    text, before = found[name], found["before"]
    if name == "code":
        name = code if re.fullmatch(r"\*?\w+", text) else "Ql"
    after = found["after"].rstrip(".,:;)")
    return "." + " ".join(
        [
            *(["Pf", before if before == "(" else argument(before)] if before else []),
            name,
            argument(text),
            *(["Ns", argument(after)] if after else []),
            *found["after"][len(after) :],
        ]
    )


def prose(text: str, code: str = "Ql") -> Iterator[str]:
    """One paragraph. `code` is the macro for a single word in backquotes."""
    text, done = " ".join(text.split()), 0
    for found in _MARKED.finditer(text):
        yield from _sentences(text[done : found.start()])
        yield _macro(found, code)
        done = found.end()
    yield from _sentences(text[done:])


def literal(lines: Iterable[str]) -> Iterator[str]:
    yield ".Bd -literal -offset indent"
    yield from (_text_line(escape(line)) for line in lines)
    yield ".Ed"


def _listed(macro: str, items: list[str]) -> list[str]:
    return [f".{macro} {item} ," for item in items[:-1]] + [f".{macro} {items[-1]}"]


def page(
    names: list[str], section: int, summary: str, source: str, body: Iterable[str], see: list[str]
) -> str:
    """`see` has pages as "NAME SECTION"."""
    lines = [
        rf".\" Made from {source} by tools/manual/generate.py. Do not edit.",
        f".Dd {DATE}",
        f".Dt {names[0].upper()} {section}",
        ".Os",
        ".Sh NAME",
        *_listed("Nm", names),
        f".Nd {summary}",
        *body,
        ".Sh SEE ALSO",
        *_listed("Xr", sorted(see, key=lambda other: other.split()[::-1])),
    ]
    # Headings, displays and spaced lists bring their own space.
    text = re.sub(r"(?m)^(\.S[hs] .*\n)\.Pp\n", r"\1", "\n".join(lines) + "\n")
    return re.sub(r"(?m)^\.Pp\n(?=\.(S[hs] |B[dl] (?!.*-compact)))", "", text)
