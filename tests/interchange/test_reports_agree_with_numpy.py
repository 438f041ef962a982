"""--show, --stats and --diff give what NumPy gives."""

import ml_dtypes
import numpy as np
import pytest
from commands import DTYPES, report, run, write_checkpoint

random = np.random.default_rng(3)
SHOWN = {
    "weights": random.normal(size=(3, 4, 9)).astype(np.float32),
    "small": random.normal(size=(40, 50)).astype(np.float32) * np.float32(1e-6),
    "doubles": random.normal(size=30),
    "huge": np.array([1e300, -2.5e-300, np.nan, -np.inf]),
    "halves": np.array([0.1, 0.5, 33.3, 0, np.inf], np.float16),
    "whole": np.array([[1, 20], [-300, np.nan]], np.float32),
    "counts": np.arange(-500, 11500).reshape(10, 12, 100),
    "wide": np.array([2**64 - 1, 2**53 + 1], np.uint64),
    "flags": np.array([[True, True], [True, False]]),
    "complex": np.array([1 + 2j, -0.5 - 10.25j, 3], np.complex64),
    "scalar": np.array(0.1),
    "tiny": np.array(1.5e-7, np.float32),
    "empty": np.zeros((0, 4), np.int8),
}


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("shown"), SHOWN, "--devices=3", "--shard=*=-1")


@pytest.mark.parametrize("name", SHOWN)
def test_show_prints_as_numpy(shown, name):
    assert run("ckpt-inspect", shown, "--show", name) == f"{SHOWN[name]!s}\n"


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("2", np.s_[2]),
        ("-1, 3, 5", np.s_[-1, 3, 5]),
        ("..., 7", np.s_[..., 7]),
        ("::-1, 1:-1:2", np.s_[::-1, 1:-1:2]),
        ("8:2:-3, ..., -200:3", np.s_[8:2:-3, ..., -200:3]),
        (":, 5:5", np.s_[:, 5:5]),
    ],
)
def test_slices_choose_as_numpy(shown, text, index):
    expected = SHOWN["counts"][index]
    assert run("ckpt-inspect", shown, "--show", f"counts[{text}]") == f"{expected}\n"
    assert report(shown, "--show", f"counts[{text}]")["values"] == expected.tolist()


def as_float64(array):
    return np.abs(array.astype(np.complex128)) if array.dtype.kind == "c" else array.astype(float)


# Narrow dtypes are counted by pattern from a certain size on.
@pytest.mark.parametrize("size", [1000, 150_000])
def test_stats_of_every_dtype(tmp_path, size):
    values = np.random.default_rng(size).gamma(2, 5, size)
    arrays = {dtype.name: values.astype(dtype) for dtype in DTYPES if dtype.kind != "b"}
    arrays |= {"bool": values > 9, "vast": values * 1e305, "minute": values * 1e-305}
    for name in ["float16", "bfloat16", "float32", "float8_e5m2", "complex64"]:
        arrays[name][:3] = [np.nan, np.inf, -np.inf]
    for variable in report(write_checkpoint(tmp_path, arrays), "--stats")["variables"]:
        found, every = variable["stats"], as_float64(arrays[variable["name"]])
        finite = every[np.isfinite(every)]
        scale = finite.max()
        assert (found["nan"], found["inf"]) == (np.isnan(every).sum(), np.isinf(every).sum())
        assert (found["min"], found["max"]) == pytest.approx((finite.min(), scale), 1e-15, 0)
        assert found["mean"] == pytest.approx((finite / scale).mean() * scale, 1e-12, 0)
        assert found["std"] == pytest.approx((finite / scale).std() * scale, 1e-12, 0)
        assert found["histogram"] == np.histogram(finite, 16)[0].tolist(), variable["name"]


def test_diff_counts_as_isclose(tmp_path):
    exact = np.random.default_rng(5).normal(size=(300, 70)).astype(np.float32)
    rounded = exact.astype(ml_dtypes.bfloat16)
    first = write_checkpoint(tmp_path / "a", {"w": exact}, "--devices=4", "--shard=w=1")
    second = write_checkpoint(tmp_path / "b", {"w": exact}, "--cast=w=bfloat16")
    found = report(first, "--diff", second, "--atol=1e-4", "--rtol=1e-3", status=1)
    (found,) = found["differences"]
    a, b = exact.astype(float), rounded.astype(float)
    errors = np.abs(a - b)
    assert found["unequal"] == np.count_nonzero(errors)
    assert found["beyond_tolerance"] == np.count_nonzero(~np.isclose(a, b, 1e-3, 1e-4))
    assert found["max_error"] == errors.max()
    assert tuple(found["max_error_at"]) == np.unravel_index(errors.argmax(), errors.shape)
    assert report(first, "--diff", second, "--rtol=0.004")["equal"]
