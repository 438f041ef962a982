"""The project's targets, each with its figure from the results."""

from collections.abc import Iterator
from dataclasses import dataclass

from .results import Result, Results
from .systems import SYSTEMS
from .workloads import WORKLOADS

MIB = 1 << 20
BFLOAT16 = ("synthetic", "gpt2-bf16")
STEPS = {"save": "save", "cold": "cold restore", "warm": "warm restore"}


@dataclass(frozen=True)
class Finding:
    measure: str
    workload: str
    target: str
    figure: str
    met: bool


@dataclass(frozen=True)
class Speed:
    """`system` must be `least` times as fast as the fastest peer of `family`."""

    title: str
    workloads: tuple[str, ...]
    system: str
    measure: str
    least: float
    family: str = ""

    def findings(self, results: Results) -> Iterator[Finding]:
        for name, result in _among(results, self.workloads):
            peer = result.fastest(self.measure, self.family)
            if peer and result.get(self.system, self.measure):
                ratio = result.ratio(peer, self.system, self.measure)
                rival = SYSTEMS[self.family].label if self.family else "the fastest peer"
                target = f"{self.least:.2g} times as fast as {rival}"
                figure = f"{ratio}, against {SYSTEMS[peer].label}"
                if ceiling := result.ceiling(peer, self.system, self.measure):
                    figure += f"; the disk allows {ceiling}"
                yield Finding(self.title, name, target, figure, ratio.median >= self.least)


CODECS = tuple(name for name, each in WORKLOADS.items() if each.kind == "codec")
SPEEDS = (
    Speed("durable save", BFLOAT16, "ckpt", "save", 1.4),
    Speed("durable save", BFLOAT16, "ckpt", "save", 2, "dcp"),
    Speed("cold restore", BFLOAT16, "ckpt", "cold", 1.2),
    Speed("cold restore, uncompressed", BFLOAT16, "ckpt-none", "cold", 1.5),
    Speed("warm restore, uncompressed", BFLOAT16, "ckpt-none", "warm", 0.9, "safetensors"),
    Speed("warm restore", BFLOAT16, "ckpt", "warm", 1, "dcp"),
    Speed("encoding, one core", ("codec-bf16", "codec-f32"), "ckpt-codec", "encode", 1, "zipnn"),
    Speed("decoding, one core", ("codec-bf16", "codec-f32"), "ckpt-codec", "decode", 1, "zipnn"),
    Speed("small tensors, save", ("small",), "ckpt", "save", 1 / 1.5, "safetensors"),
    Speed("small tensors, cold restore", ("small",), "ckpt", "cold", 1, "safetensors"),
    Speed("small tensors, warm restore", ("small",), "ckpt", "warm", 1, "safetensors"),
    Speed("small arrays, save", ("small-numpy",), "ckpt-numpy", "save", 1 / 1.5, "safetensors"),
    Speed("small arrays, cold restore", ("small-numpy",), "ckpt-numpy", "cold", 1, "safetensors"),
    Speed("small arrays, warm restore", ("small-numpy",), "ckpt-numpy", "warm", 1, "safetensors"),
    Speed("reshard, save", ("reshard",), "ckpt", "save", 2, "dcp"),
    Speed("reshard, cold restore", ("reshard",), "ckpt", "cold", 2, "dcp"),
    Speed("background pause", ("pause",), "ckpt-async", "pause", 1, "dcp"),
    Speed("background pause", ("pause",), "ckpt-async", "pause", 1, "orbax"),
    Speed("background pause, JAX arrays", ("pause",), "ckpt-async-jax", "pause", 1, "orbax"),
)


def _among(results: Results, names: tuple[str, ...]) -> list[tuple[str, Result]]:
    return [(name, results[name]) for name in names if name in results]


def _zipnn_size(results: Results, name: str) -> float | None:
    data = WORKLOADS[name].dataset, WORKLOADS[name].dtype
    for codec, result in _among(results, CODECS):
        if (WORKLOADS[codec].dataset, WORKLOADS[codec].dtype) == data and "zipnn" in result.samples:
            return result.share("zipnn")
    return None


def _sizes(results: Results) -> Iterator[Finding]:
    for name, result in _among(results, (*BFLOAT16, "gpt2-f32", "adam")):
        if "ckpt" in result.samples:
            most = {"bfloat16": 0.68, "float32": 0.84}[WORKLOADS[name].dtype]
            share, zipnn = result.share("ckpt"), _zipnn_size(results, name)
            target, figure = f"at most {most}", f"{share:.3f}"
            if zipnn:
                target += ", or within 2% of ZipNN"
                figure += f", which is {share / zipnn:.3f} of ZipNN's {zipnn:.3f}"
            yield Finding("size", name, target, figure, share <= max(most, 1.02 * (zipnn or 0)))


def _memory(results: Results) -> Iterator[Finding]:
    """A thread is counted for each core, though the library may start more."""
    for name, result in _among(results, (*BFLOAT16, "10gib", "small")):
        most = 32 + 16 * result.cores
        for title, steps in (("save", ["save"]), ("restore", ["cold", "warm"])):
            peaks = [
                peak / MIB
                for system in ("ckpt", "ckpt-none")
                for step in steps
                for peak in result.get(system, f"{step} memory")
            ]
            if peaks:
                target, figure = f"at most {most} MiB", f"{max(peaks):.0f} MiB in the worst call"
                yield Finding(f"memory of a {title}", name, target, figure, max(peaks) <= most)


def _growth(results: Results) -> Iterator[Finding]:
    """The two workloads do not take turns, so the disk's drift is in these figures."""
    for what, less, more in (
        ("bytes", "synthetic", "10gib"),
        ("variables", "small-2k", "small"),
        ("variables", "small", "small-200k"),
    ):
        if less not in results or more not in results:
            continue
        factors = {
            title: results[more].median("ckpt", step) / results[less].median("ckpt", step)
            for step, title in STEPS.items()
            if results[more].get("ckpt", step) and results[less].get("ckpt", step)
        }
        if factors:
            figure = ", ".join(f"{title} {each:.1f}" for title, each in factors.items())
            target, met = "at most 12 times the time", max(factors.values()) <= 12
            yield Finding(f"ten times the {what}", f"{less} to {more}", target, figure, met)


def findings(results: Results) -> list[Finding]:
    """A target that these results cannot decide is left out."""
    speeds = [finding for speed in SPEEDS for finding in speed.findings(results)]
    return [*speeds, *_sizes(results), *_memory(results), *_growth(results)]
