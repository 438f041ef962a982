"""The libraries, their headers and pinned/ name the same things; and a change to one is noticed."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).parent / "pinned"
INCLUDES = {
    "libckpt": ["variables/base", "variables", "libckpt"],
    "libckpt_mpi": ["libckpt/mpi"],
    "libckpt_run": ["libckpt/run"],
}
UNPINNED = re.compile(r"CKPT_(API|PRINTF|SIZED|(BEGIN|END)_DECLS|VERSION_\w+|\w+_H)")


def headers_of(library):
    folders = [ROOT / layer / "include/ckpt" for layer in INCLUDES[library]]
    return {file.name: file.read_text() for folder in folders for file in folder.iterdir()}


def without_comments(text):
    return re.sub(r"(?s)/\*.*?\*/", "", text)


def pinned_functions(library):
    files = [PINNED / f"{library}.c", *(PINNED.glob("*/*.c") if library == "libckpt" else ())]
    return sorted(re.findall(r"(?m)^FUNCTION\((\w+)", "".join(map(Path.read_text, files))))


def declared_functions(headers):
    code = without_comments("".join(headers.values()))
    return sorted(re.findall(r"(?m)^CKPT_API [^(]*?(\w+)\(", code))


def symbols(file, *options):
    command = [os.environ["NM"], "--defined-only", *options, file]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    names = re.findall(r"(?m)^\w+ \w (\S+)", listing)
    return sorted(name for name in names if not name.startswith("_"))  # the toolchain's own


def built(library):
    return os.environ.get(library) or pytest.skip(f"{library} is not built")


def public_names(headers):
    """Fields come as STRUCT.FIELD."""
    code = without_comments("".join(headers.values()))
    names = {
        name for name in re.findall(r"\b(?:ckpt|CKPT)_\w+", code) if not UNPINNED.fullmatch(name)
    }
    for struct, body in re.findall(r"(?s)struct (\w+) \{(.*?)\n\}", code):
        body = re.sub(r"\(\*(\w+)\)\([^)]*\)", r"\1", body)
        names |= {f"{struct}.{field}" for field in re.findall(r"(\w+)(?:\[[^;]*\])?[,;]", body)}
    return names


def unpinned_names(headers):
    pins = "".join(file.read_text() for file in PINNED.rglob("*.c"))
    fields = map(".".join, re.findall(r"(?m)^FIELD\((\w+),\s+\d+,\s+(\w+)", pins))
    return sorted(public_names(headers) - {*re.findall(r"(?m)^[A-Z]+\((\w+)", pins), *fields})


def compile_pins(headers, folder):
    (folder / "ckpt").mkdir()
    for name, text in headers.items():
        (folder / "ckpt" / name).write_text(text)
    command = [os.environ["CC"], "-std=c11", "-fsyntax-only", "-I", folder, PINNED / "libckpt.c"]
    return subprocess.run(command, capture_output=True, text=True)


def changed(header, old, new):
    headers = headers_of("libckpt")
    assert old in headers[header]
    return headers | {header: headers[header].replace(old, new, 1)}


@pytest.mark.parametrize("library", INCLUDES)
def test_the_headers_declare_the_listed_functions(library):
    assert declared_functions(headers_of(library)) == pinned_functions(library)


@pytest.mark.parametrize("library", INCLUDES)
def test_a_library_exports_the_listed_functions_and_nothing_else(library):
    assert symbols(built(library), "--dynamic") == pinned_functions(library)


@pytest.mark.parametrize("library", INCLUDES)
def test_a_static_library_takes_no_name_from_its_user(library):
    names = symbols(Path(built(library)).with_name(f"{library}.a"), "--extern-only")
    assert [name for name in names if not name.startswith("ckpt__")] == pinned_functions(library)


@pytest.mark.parametrize("library", INCLUDES)
def test_every_public_name_is_pinned(library):
    assert unpinned_names(headers_of(library)) == []


def test_the_pins_hold_for_the_headers_as_they_are(tmp_path):
    ended = compile_pins(headers_of("libckpt"), tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize(
    ("header", "old", "new", "named"),
    [
        ("status.h", "CKPT_ERR_SHAPE = 9", "CKPT_ERR_SHAPE = 19", "CKPT_ERR_SHAPE"),
        ("types.h", "CKPT_MAX_JSON_DEPTH 64", "CKPT_MAX_JSON_DEPTH 65", "CKPT_MAX_JSON_DEPTH"),
        ("steps.h", "CKPT_HIGHEST = 1", "CKPT_HIGHEST = 1, CKPT_WIDE = 1LL << 40", "ckpt_goal"),
        ("save.h", "CKPT_SAVE_OVERWRITE", "CKPT_SAVE_REPLACE", "CKPT_SAVE_OVERWRITE"),
        ("save.h", "(const char *path)", "(char *path)", "ckpt_delete"),
        ("save.h", "int ckpt_delete", "void ckpt_delete", "ckpt_delete"),
        ("save.h", "int32_t compression", "uint32_t compression", "ckpt_save_options.compression"),
        ("save.h", "} ckpt_save_stats", "uint64_t more; } ckpt_save_stats", "ckpt_save_stats"),
        ("initializer.h", "double low, high", "double high, low", "ckpt_initializer.low"),
        ("types.h", "uint64_t done", "uint32_t done", "ckpt_progress_fn"),
        ("group.h", "bool broken", "int broken", "ckpt_group_spec.release"),
        ("cursor.h", "CKPT_SIZED(ckpt_batch", "CKPT_SIZED(ckpt_cursor_spec", "CKPT_BATCH"),
        ("background.h", "uint32_t reserved;", "", "padd"),
    ],
)
def test_a_change_that_would_break_a_program_does_not_compile(tmp_path, header, old, new, named):
    ended = compile_pins(changed(header, old, new), tmp_path)
    assert ended.returncode != 0
    assert re.search(rf"error.*{named}", ended.stderr)


@pytest.mark.parametrize(
    "addition",
    [
        "CKPT_API int ckpt_new(void);",
        "typedef struct ckpt_new ckpt_new;",
        "enum { CKPT_NEW = 1 };",
        "#define CKPT_NEW 1",
    ],
)
def test_a_new_name_is_noticed(addition):
    found = unpinned_names(changed("save.h", "CKPT_END_DECLS", addition))
    assert [name.lower() for name in found] == ["ckpt_new"]


@pytest.mark.parametrize(
    "addition",
    [
        "double seconds, more;",
        "double seconds; char more[8];",
        "double seconds; void (*more)(int a, int b);",
        "union { double seconds; uint64_t more; };",
    ],
)
def test_a_new_field_is_noticed(addition):
    found = unpinned_names(changed("save.h", "double seconds;", addition))
    assert found == ["ckpt_save_stats.more"]


def test_a_stray_or_missing_export_is_noticed(tmp_path):
    (tmp_path / "other.c").write_text("int stray = 1;\nvoid ckpt_delete(void) {}\n")
    command = [os.environ["CC"], "-shared", "-fPIC", "other.c", "-o", "other.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert symbols(tmp_path / "other.so", "--dynamic") == ["ckpt_delete", "stray"]
