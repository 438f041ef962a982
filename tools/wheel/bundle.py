"""Copies into an unpacked wheel the libraries that it needs from a conda environment.

auditwheel could copy them, but it renames only their files. The loader takes each symbol from the
first library in the process that has it, so our libcurl could call another package's OpenSSL. Here
the symbols are renamed too. zlib and expat are copied as well, which auditwheel leaves out.

Usage: bundle.py WHEEL_FOLDER ENVIRONMENT PACKAGE_LIST
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

# Every system that can run NumPy has these. The environment has newer ones, for its own programs.
RUNTIMES = {"libgcc_s.so.1", "libstdc++.so.6"}
LINKER_SYMBOLS = {"_init", "_fini", "_edata", "_end", "__bss_start"}


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True)


def needed(binary: Path) -> list[str]:
    return patchelf("--print-needed", binary).split()


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def find_libraries(binaries: list[Path], environment: Path) -> dict[str, Path]:
    """The environment's libraries that the binaries need, directly or not, by soname."""
    found: dict[str, Path] = {}
    waiting = list(binaries)
    while waiting:
        for name in needed(waiting.pop()):
            path = environment / "lib" / name
            if name not in found and name not in RUNTIMES and path.exists():
                found[name] = path.resolve()
                waiting.append(path)
    return found


def exported(library: Path) -> set[str]:
    with library.open("rb") as file:
        elf: Any = ELFFile(file)
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        # The absolute symbols are the names of versions.
        names = {each.name for each in symbols if each["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")}
    return names - LINKER_SYMBOLS - {""}


def private_name(soname: str) -> str:
    return "libckpt-" + soname.removeprefix("lib")


def forget_environment(binary: Path, environment: Path) -> None:
    """OpenSSL and others look for settings and plug-ins in the folder where they were installed.

    On a user's machine, anyone might be able to make that folder.
    """
    prefix = os.fsencode(environment)
    nowhere = b"/nonexistent".ljust(len(prefix), b"/")
    binary.write_bytes(binary.read_bytes().replace(prefix, nowhere))


def copy_library(library: Path, copy: Path) -> None:
    shutil.copyfile(library, copy)
    subprocess.check_call([os.environ["STRIP"], copy])
    patchelf("--set-soname", copy.name, copy)


def relink(binary: Path, sonames: set[str], renames: str, folders: list[Path]) -> None:
    for name in sonames.intersection(needed(binary)):
        patchelf("--replace-needed", name, private_name(name), binary)
    # Unlike RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may have another libckpt.
    search = ":".join(f"$ORIGIN/{os.path.relpath(each, binary.parent)}" for each in folders)
    patchelf("--force-rpath", "--set-rpath", search, binary)
    patchelf("--rename-dynamic-symbols", renames, binary)


def bundle(package: Path, environment: Path) -> list[Path]:
    """Returns the libraries that it copied."""
    binaries = [path for path in package.rglob("*") if path.is_file() and is_elf(path)]
    libraries = find_libraries(binaries, environment)
    (folder := package / "libs").mkdir()
    for name, library in libraries.items():
        binaries.append(folder / private_name(name))
        copy_library(library, binaries[-1])
    symbols = sorted({name for library in libraries.values() for name in exported(library)})
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} libckpt_{name}\n" for name in symbols)
        renames.flush()
        for binary in binaries:
            forget_environment(binary, environment)
            relink(binary, set(libraries), renames.name, [package, folder])
    return list(libraries.values())


def copy_notices(folder: Path, environment: Path, libraries: list[Path], listed: set[str]) -> None:
    """Those of the libraries' packages, and of the listed ones, which may be linked statically."""
    files = {str(library.relative_to(environment)) for library in libraries}
    rows = []
    for path in sorted(environment.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        name = record["name"]
        if name in listed or files.intersection(record["files"]):
            shutil.copytree(Path(record["extracted_package_dir"], "info/licenses"), folder / name)
            rows.append(f"{name} {record['version']} {record['build']}: {record['license']}\n")
    (folder / "BUNDLED.txt").write_text(
        "This wheel carries libraries from these packages of conda-forge, whose recipes name\n"
        "their sources. Their file names, symbol names and built-in paths were changed.\n\n"
        + "".join(rows)
    )


def main() -> None:
    wheel, environment, package_list = map(Path, sys.argv[1:])
    listed = set(re.findall(r"^[\w.-]+", package_list.read_text(), re.MULTILINE))
    libraries = bundle(wheel / "ckpt", environment)
    (metadata,) = wheel.glob("*.dist-info")
    copy_notices(metadata / "licenses", environment, libraries, listed)


if __name__ == "__main__":
    main()
