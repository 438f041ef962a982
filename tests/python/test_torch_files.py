"""What torch.save() writes reads as torch.load() gives it, and nothing in it is run."""

import argparse
import collections
import datetime as dt
import enum
import json
import os
import pathlib
import pickle
import random
import zipfile

import ckpt
import numpy as np
import pytest
import safetensors.torch
import torch
from torch_files import DTYPES, assert_same, command, load_noting, random_tensor

FORMATS = {
    "zip": {},
    "legacy": {"_use_new_zipfile_serialization": False},
    "protocol 5": {"pickle_protocol": 5},
    "legacy protocol 4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}


def random_view(rng, base):
    for _ in range(rng.randrange(4)):
        if base.ndim == 0:
            break
        axis, change = rng.randrange(base.ndim), rng.randrange(6)
        length = base.shape[axis]
        if change == 0:
            base = base.transpose(axis, rng.randrange(base.ndim))
        elif change == 1:
            base = base[(slice(None),) * axis + (slice(rng.randrange(3), None, rng.randint(1, 3)),)]
        elif change == 2 and length:
            base = base.select(axis, rng.randrange(length))
        elif change == 3:
            base = base.unsqueeze(axis).expand(*base.shape[:axis], 3, *base.shape[axis:])
        elif change == 4 and length > 1:
            base = base.unfold(axis, 2, 1)
        elif base.is_complex():
            base = base.conj() if rng.random() < 0.7 else base.conj().imag
    return base


def random_plain(rng):
    number = rng.choice([-1, 1]) * rng.getrandbits(rng.choice([3, 16, 31, 63, 64, 200]))
    return rng.choice(
        [
            *(None, True, False, number, -(2**72), rng.random(), float("-inf"), 1e22),
            *("", "gré/\0\U0001f600", b"", rng.randbytes(9)),
            [rng.random() for _ in range(20)],
            tuple(range(30)),
            [number, "a", None, (1.5, b"\xff"), {2: [float("inf")]}] * 4,
        ]
    )


def random_tree(rng, bases, depth=0):
    kind = rng.randrange(2 if depth == 0 else 0 if depth < 4 else 6, 6 if depth == 0 else 11)
    if kind >= 9:
        return random_plain(rng)
    if kind >= 6 or kind < 2:
        return random_view(rng, rng.choice(bases))
    items = [random_tree(rng, bases, depth + 1) for _ in range(rng.randrange(6))]
    if kind < 4:
        return (list, tuple)[kind - 2](items)
    keys = rng.sample(["a", "b.c", "a/0", "", "é", 0, "0", -7, None, 2.5, (1, "x"), b"k"], 6)
    return (dict, collections.OrderedDict)[kind - 4](zip(keys, items, strict=False))


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_random_dtypes_views_and_nestings_read_bit_for_bit(options, path):
    for seed in range(40):
        rng = random.Random(seed)
        shapes = [[rng.randrange(7) for _ in range(rng.randrange(4))] for _ in range(3)]
        # PyTorch itself cannot load the newer dtypes from the legacy format.
        dtypes = DTYPES[:12] if "_use_new_zipfile_serialization" in options else DTYPES
        tree = random_tree(rng, [random_tensor(rng, rng.choice(dtypes), shape) for shape in shapes])
        torch.save(tree, path, **options)
        assert_same(ckpt.load(path), torch.load(path, weights_only=False))


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_large_views_of_every_order_read_whole(options, path):
    base = random_tensor(random.Random(0), torch.float32, (1500, 1100))
    tree = [base, base.t(), base[7:, 3::2], base[9:1400], base.view(300, 5, 1100).permute(2, 0, 1)]
    torch.save(tree, path, **options)
    assert_same(ckpt.load(path), tree)


def test_every_dtype_reads_in_both_byte_orders(tmp_path):
    rng = random.Random(1)
    tree = {str(dtype): random_tensor(rng, dtype, (3, 2)).t() for dtype in DTYPES}
    torch.save(tree, tmp_path / "little.pt")
    with (
        zipfile.ZipFile(tmp_path / "little.pt") as little,
        zipfile.ZipFile(tmp_path / "big.pt", "w") as big,
    ):
        for name in little.namelist():
            data = b"big" if name.endswith("/byteorder") else little.read(name)
            if "/data/" in name:
                dtype = DTYPES[int(name.rpartition("/")[2])]
                data = np.frombuffer(data, f"u{dtype.itemsize >> dtype.is_complex}").byteswap()
            big.writestr(name, bytes(data))
    assert_same(ckpt.load(tmp_path / "little.pt"), tree)
    assert_same(ckpt.load(tmp_path / "big.pt"), tree)


def test_an_archive_that_was_packed_again_reads_the_same(tmp_path):
    base = torch.arange(600_000.0).view(1000, 600)
    tree = {"w": base, "t": base.t(), "one": torch.ones(1, dtype=torch.int8), "no": torch.ones(0)}
    torch.save(tree, tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as before,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as after,
    ):
        for name in reversed(before.namelist()):
            after.writestr(name, before.read(name))
    assert_same(ckpt.load(tmp_path / "b.pt"), tree)


def test_numpy_values_read_with_their_types(path):
    tree = {
        "state": np.random.RandomState(0).get_state(),
        "fortran": np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)),
        "scalar": np.float32(1.5),
        "empty": np.zeros((0, 2)),
    }
    for protocol in (2, 4, 5):
        torch.save(tree, path, pickle_protocol=protocol)
        assert_same(ckpt.load(path), tree | {"fortran": tree["fortran"].astype("<i2")})


def test_standard_values_and_containers_read_as_themselves(path):
    tree = {
        "values": [{1, 2}, frozenset("a"), 1 - 2j, bytearray(b"\xff"), range(1, 9, 2), set()],
        "torch": [torch.bfloat16, torch.device("cuda:1"), torch.device("cpu"), torch.Size([2, 3])],
        "paths": (pathlib.Path("/a/b"), pathlib.Path("c"), pathlib.Path()),
        "day": dt.date(2024, 2, 29),
        "times": [
            dt.datetime(987, 12, 31, 23, 59, 58, 999_001),
            dt.datetime(2025, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=-5), "EST")),
        ],
        "options": argparse.Namespace(rate=0.1, weight=torch.ones(1)),
        "counts": collections.Counter("aab"),
        "lists": collections.defaultdict(list, a=[1]),
        "recent": collections.deque([1.0], maxlen=5),
    }
    for protocol in (2, 5):
        torch.save(tree, path, pickle_protocol=protocol)
        loaded = ckpt.load(path)
        assert_same(loaded, tree)
        assert (loaded["lists"].default_factory, loaded["recent"].maxlen) == (list, 5)


def test_a_state_dict_keeps_the_versions_of_its_modules(path):
    state = torch.nn.Sequential(torch.nn.BatchNorm1d(2)).state_dict()
    torch.save({"model": state}, path)
    assert ckpt.load(path)["model"]._metadata == state._metadata


def job(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def train(state, steps):
    for _ in range(steps):
        state["optimizer"].zero_grad()
        state["model"](torch.arange(6.0).view(2, 3)).pow(3).sum().backward()
        state["optimizer"].step()
        state["scheduler"].step()
    return {name: part.state_dict() for name, part in state.items()}


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_a_job_resumes_from_its_own_file(options, path):
    unbroken, resumed = job(0), job(1)
    torch.save(train(unbroken, 3) | {"step": 3}, path, **options)
    assert ckpt.restore(path, resumed | {"step": 0}).tree["step"] == 3
    assert_same(train(resumed, 3)["model"], train(unbroken, 3)["model"])


def test_converting_a_trainers_folder_takes_its_optimizer(tmp_path):
    unbroken, resumed, folder = job(0), job(1), tmp_path / "checkpoint-3"
    saved = train(unbroken, 3)
    folder.mkdir()
    safetensors.torch.save_file(saved["model"], folder / "model.safetensors")
    torch.save(saved["optimizer"], folder / "optimizer.pt")
    torch.save(saved["scheduler"], folder / "scheduler.pt")
    torch.save({"python": random.getstate(), None: 1}, folder / "rng_state.pth")
    assert command("ckpt-save", folder, "-o", tmp_path / "c").stderr == ""
    loaded = ckpt.load(tmp_path / "c", framework="torch")
    assert_same(loaded.pop("rng_state"), {"python": random.getstate(), None: 1})
    for name in ("optimizer", "scheduler"):
        resumed[name].load_state_dict(loaded.pop(name))
    resumed["model"].load_state_dict(loaded)
    assert_same(train(resumed, 3)["model"], train(unbroken, 3)["model"])
    assert "optimizer.pt" in command("ckpt-save", folder, "-o", tmp_path / "m.safetensors").stderr
    assert ckpt.load(tmp_path / "m.safetensors").keys() == saved["model"].keys()


def test_tied_weights_are_one_variable_and_convert(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 9))
    model[1].weight = model[0].weight
    torch.save(model.state_dict(), tmp_path / "model.pt")
    listing = json.loads(command("ckpt-inspect", tmp_path / "model.pt", "--json").stdout)
    assert [each["aliases"] for each in listing["variables"]] == [["1.weight"], []]
    for name in ("c", "model.safetensors"):
        command("ckpt-save", tmp_path / "model.pt", "-o", tmp_path / name)
        loaded = ckpt.load(tmp_path / name, framework="torch")
        assert_same({key: loaded[key] for key in model.state_dict()}, dict(model.state_dict()))


class Colour(enum.Enum):
    RED = "red"


class Holder:
    def __init__(self):
        self.weight, self.me, self.function = torch.ones(2), self, len


class Runs:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (self.marker,)


class Tagged(torch.Tensor):
    pass


def test_an_enum_that_is_pickled_by_name_reads_as_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(Colour, "__reduce_ex__", lambda self, _: (getattr, (Colour, self.name)))
    torch.save({"colour": Colour.RED}, tmp_path / "a.pt")
    loaded, said = load_noting(tmp_path / "a.pt")
    assert loaded == {"colour": "RED"}
    assert "'colour' is an object of test_torch_files.Colour" in said


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_unknown_objects_are_named_and_their_tensors_are_read(tmp_path):
    tagged = torch.ones(1).as_subclass(Tagged)
    tagged.scale = torch.tensor(2.0)
    marker = str(tmp_path / "ran")
    tree = {"a": torch.zeros(1), "holder": Holder(), "runs": Runs(marker), "colour": Colour.RED}
    tree |= {"tagged": tagged, "list": [len, 1], "meta": torch.ones(1, device="meta")}
    torch.save(tree | {"half": torch.zeros(1, dtype=torch.complex32)}, tmp_path / "a.pt")
    loaded, said = load_noting(tmp_path / "a.pt")
    expected = {"a": tree["a"], "holder": {"weight": torch.ones(2)}, "runs": marker}
    (*_, colour) = Colour.RED.__reduce_ex__(2)[1]  # its value, or in some Pythons its name
    expected |= {"colour": colour, "tagged": {"data": torch.ones(1), "scale": tagged.scale}}
    assert_same(loaded, expected | {"list": [None, 1]})
    assert not os.path.exists(marker)
    for words in (
        "'holder' is an object of test_torch_files.Holder",
        "'holder/me' is left out: it refers back",
        "'holder/function' is left out: it is the class or function builtins.len",
        "'runs' is an object of posix.mkdir",
        "'tagged' is an object of test_torch_files.Tagged",
        "'meta' is left out: it is a meta tensor",
        "'half' is left out: libckpt has no dtype torch.complex32",
    ):
        assert words in said


def test_a_whole_pickled_module_gives_its_parameters(path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3))
    torch.save(model, path)
    loaded, said = load_noting(path)
    assert torch.equal(loaded["_modules"]["0"]["_parameters"]["weight"], model[0].weight)
    assert "torch.nn.modules.linear.Linear" in said


def test_a_graph_that_explodes_or_nests_too_deep_is_refused(path):
    wide = deep = []
    for _ in range(60):
        wide = [wide, wide]
    for _ in range(150):
        deep = [deep]
    for tree in (wide, deep):
        torch.save(tree, path)
        with pytest.raises(ValueError, match="limit"):
            ckpt.load(path)


def test_a_changed_byte_is_damage_unless_checksums_were_turned_off(path):
    tree = {"w": torch.full((400_000,), 7, dtype=torch.int32), "name": "somewhere"}
    for old, new in (
        (b"\7\0\0\0" * 9, b"\7\0\0\0" * 8 + b"\6\0\0\0"),
        (b"somewhere", b"elsewhere"),
    ):
        torch.save(tree, path)
        path.write_bytes(path.read_bytes().replace(old, new, 1))
        with pytest.raises(ckpt.DamagedError, match="checksum"):
            ckpt.load(path)
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(tree, path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(ckpt.load(path), tree)


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_a_file_cut_anywhere_is_refused_by_name(options, path):
    torch.save({"w": torch.ones(50), "step": 3}, path, **options)
    whole = path.read_bytes()
    for size in range(64, len(whole), 13):
        path.write_bytes(whole[:size])
        with pytest.raises(ckpt.DamagedError, match=path.name):
            ckpt.load(path)


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_listing_reads_no_tensor_data(options, path):
    torch.save({str(i): torch.zeros(1 << 20) for i in range(8)}, path, **options)

    def bytes_read():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    ckpt.metadata(path)
    before = bytes_read()
    ckpt.metadata(path)
    assert bytes_read() - before < 200_000


def test_the_shards_of_an_index_are_one_checkpoint(tmp_path):
    shards = {"pytorch_model-00001-of-00002.bin": "ab", "pytorch_model-00002-of-00002.bin": "c"}
    tensors = {name: torch.full((2,), float(ord(name))) for name in "abc"}
    for file, names in shards.items():
        torch.save({name: tensors[name] for name in names}, tmp_path / file)
    weight_map = {name: file for file, names in shards.items() for name in names}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": weight_map}))
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    assert_same(ckpt.load(tmp_path), tensors)
    (tmp_path / "pytorch_model-00002-of-00002.bin").unlink()
    with pytest.raises(ckpt.DamagedError, match=r"00002-of-00002\.bin is missing"):
        ckpt.load(tmp_path)
    (tmp_path / "pytorch_model.bin.index.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"no .*index\.json"):
        ckpt.load(tmp_path)


def test_a_pickle_that_torch_did_not_write_is_refused(path):
    path.write_bytes(pickle.dumps({"a": 1}))
    with pytest.raises(ckpt.FormatError, match="did not write"):
        ckpt.load(path)
