"""The wheel of tools/wheel.sh, in an environment that knows nothing of the source tree."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import ckpt
import numpy as np
import pytest
from support import ROOT, write_onnx

GLIBC = re.compile(r"lib(c|dl|m|pthread|resolv|rt)\.so\.\d|ld-linux-x86-64\.so\.2")
GCC = re.compile(r"libgcc_s\.so\.1|libstdc\+\+\.so\.6")

BESIDE_OTHERS = """
import sys
for name in sys.argv[1:]:
    __import__(name)
import ckpt, h5py, hashlib, jax.numpy, ssl, torch
assert ckpt.__file__.startswith(sys.prefix), ckpt.__file__
with h5py.File("theirs.h5", "w") as file:
    file.create_dataset("w", data=[1.0, 2.0], compression="gzip")
    ckpt.save("ours", {"w": torch.ones(1 << 18), "j": jax.numpy.arange(3), "step": 3})
    file["later"] = 1
target = {"w": torch.zeros(1 << 18), "j": jax.numpy.zeros(3, "int32"), "step": 0}
assert ckpt.restore("ours", target).tree["j"].tolist() == [0, 1, 2]
assert target["w"].all() and target["step"] == 3
assert ckpt.load("theirs.h5")["w"].tolist() == [1.0, 2.0]
assert hashlib.sha256().hexdigest().startswith("e3b0c442")
ssl.create_default_context()
"""


def output(*command, **options):
    hidden = ("PYTHONPATH", "CKPT_LIBRARY_DIR")
    variables = {k: v for k, v in os.environ.items() if k not in hidden} | options.pop("env", {})
    return subprocess.check_output(command, text=True, env=variables, **options)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    print(output(ROOT / "tools/wheel.sh", folder))
    (file,) = folder.glob("*.whl")
    return file


@pytest.fixture(scope="module")
def packages(wheel, tmp_path_factory):
    """The site-packages of a new environment, which borrows everything but libckpt."""
    venv.create(prefix := tmp_path_factory.mktemp("with space"), symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    output(*pip, "install", "--no-deps", "--no-index", wheel)
    (folder,) = prefix.glob("lib/python*/site-packages")
    (folder / "others.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.fixture
def commands(packages):
    return packages.parents[2] / "bin"


@pytest.fixture(scope="module")
def binaries(packages):
    files = [path for path in packages.rglob("*") if path.is_file()]
    found = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert {"libckpt.so", "libckpt_run.so", "ckpt-save"} < {path.name for path in found}
    return found


def dynamic_entries(binary, kind):
    return re.findall(rf"\((?:{kind})\).*\[(.*)\]", output("readelf", "--dynamic", binary))


def test_it_is_a_small_manylinux_wheel_for_every_python(wheel):
    assert wheel.name == f"libckpt-{ckpt.__version__}-py3-none-manylinux_2_28_x86_64.whl"
    assert wheel.stat().st_size < 20e6


def test_it_needs_nothing_of_the_system_but_the_c_and_gcc_runtimes(packages, binaries):
    for binary in binaries:
        search = ":".join(dynamic_entries(binary, "RPATH|RUNPATH")).split(":")
        folders = [Path(each.replace("$ORIGIN", str(binary.parent))).resolve() for each in search]
        assert all(folder.is_relative_to(packages) for folder in folders), binary
        for name in dynamic_entries(binary, "NEEDED"):
            inside = any((folder / name).exists() for folder in folders)
            assert inside or GLIBC.fullmatch(name) or GCC.fullmatch(name), f"{binary} needs {name}"
        assert "undefined symbol" not in output("ldd", "-r", binary, stderr=subprocess.STDOUT)


def test_no_library_has_a_name_or_a_symbol_that_another_package_might(binaries):
    for library in binaries:
        if library.parent.name != "bin":
            assert dynamic_entries(library, "SONAME")[0].startswith("libckpt")
            symbols = output("nm", "--dynamic", "--defined-only", library)
            names = set(re.findall(r" [^A] ([^@\n]+)", symbols))
            names -= {"_init", "_fini", "_edata", "_end", "__bss_start"}
            assert names and all(name.startswith(("ckpt_", "libckpt_")) for name in names), library


def test_no_library_looks_for_files_where_it_was_built(binaries):
    assert not [path for path in binaries if os.fsencode(ROOT / "build/wheel") in path.read_bytes()]


def test_it_has_the_notices_of_shared_static_and_indirect_libraries(packages):
    (folder,) = packages.glob("libckpt-*.dist-info/licenses")
    for name in ("hdf5", "zstd", "openblas", "xxhash", "libaec", "bzip2"):
        files = [path for path in (folder / name).rglob("*") if path.is_file()]
        assert any(b"opyright" in file.read_bytes() for file in files), name
        assert f"\n{name} " in (folder / "BUNDLED.txt").read_text()


@pytest.mark.parametrize("order", ["ckpt ssl h5py torch jax", "jax torch h5py ssl ckpt"])
def test_it_works_beside_other_packages(commands, order):
    output(commands / "python", "-c", BESIDE_OTHERS, *order.split())


def test_it_does_not_call_the_libraries_that_a_process_already_has(packages, tmp_path):
    ckpt.save("ours", {"w": np.arange(1 << 18)})
    np.savez_compressed("theirs.npz", z=np.arange(3))
    names = "H5open ZSTD_createDCtx ZSTD_decompressDCtx json_object zip_open_from_source inflate"
    source = "".join(f"void {name}(void) {{ __builtin_trap(); }}" for name in names.split())
    output("cc", "-shared", "-o", "traps.so", "-x", "c", "-", input=source)
    traps = {"LD_PRELOAD": str(tmp_path / "traps.so")}
    program = packages / "ckpt/bin/ckpt-save"  # Python itself would fall into the last trap
    output(program, "ours", "theirs.npz", "-o", "both.h5", env=traps)
    assert ckpt.load("both.h5")["z"].tolist() == [0, 1, 2]


def test_the_commands_reshard_and_verify_what_another_build_saved_and_it_reads_theirs(commands):
    w = np.random.default_rng(0).normal(size=(600, 1001)).astype(np.float32)
    ckpt.save("one", {"w": w})
    output(commands / "ckpt-save", "one", "-o", "three", "--devices", "3", "--shard", "w=0")
    output(commands / "ckpt-inspect", "three", "--verify")
    assert np.array_equal(ckpt.load("three")["w"], w)


def test_a_command_fails_as_the_program_does_even_beside_a_checkout(commands):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        checkout = {"PYTHONPATH": str(ROOT / "python")}
        output(commands / "ckpt-inspect", "absent", stderr=subprocess.STDOUT, env=checkout)
    assert failure.value.output.startswith("ckpt-inspect: ") and "absent" in failure.value.output


def test_a_saved_model_multiplies_matrices(commands, tmp_path):
    graph = "(float[1, 2] x) => (float[1, 2] y) { y = MatMul(x, w) }"
    write_onnx(tmp_path / "model.onnx", graph, w=np.float32([[1, 2], [3, 4]]))
    output(commands / "ckpt-save", "model.onnx", "-o", "model")
    program = "import ckpt; print(ckpt.load_model('model')([[1, 10]])['y'].tolist())"
    assert output(commands / "python", "-c", program) == "[[31.0, 42.0]]\n"


def test_c_code_builds_with_its_headers_and_libraries(commands, tmp_path):
    program = "import ckpt; print(ckpt.get_include()); print(ckpt.get_library_dir())"
    headers, libraries = output(commands / "python", "-c", program).splitlines()
    flags = [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lckpt_run", "-lckpt"]
    output("cc", "-DWITH_RUN", ROOT / "tests/install/consumer/consumer.c", *flags)
    assert output(tmp_path / "a.out") == f"{ckpt.__version__}\n"
    assert re.search(r"y .* 9", output(commands / "ckpt-run", "model"), re.DOTALL)


def test_a_library_from_a_build_folder_has_no_headers_beside_it():
    assert ckpt.get_library_dir() == os.environ["CKPT_LIBRARY_DIR"]
    with pytest.raises(FileNotFoundError, match="CKPT_LIBRARY_DIR"):
        ckpt.get_include()
