"""Several ranks under gloo: copies that differ, per-rank state, and failures on one rank."""

import errno
import itertools
import os
import random
import resource
import signal
import warnings
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import ckpt
import numpy as np
import pytest
import torch
import torch.distributed as dist
from ckpt import WORLD
from ranks import on_ranks
from support import assert_same, ctrl_c, listing, random_bits
from torch import nn


class Loader:
    """Its state has other types, lengths and keys on each rank."""

    def __init__(self, rank=None):
        self.state = {
            "position": -1,
            "seen": [],
            "best": None,
            "open": {},
            "order": np.zeros(0, int),
        }
        if rank is not None:
            self.state = {
                "position": 2**70 if rank == 1 else rank,
                "seen": list(range(rank * 7)),
                "best": [None, 0.5, "text", b"x"][rank],
                "open": {f"file-{rank}": rank},
                "order": np.arange(rank + 1),
            }

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


class Prefetcher(Loader):
    """Only odd ranks hold a batch."""

    def __init__(self, rank=0):
        self.state = {"batch": np.full(2, rank)} if rank % 2 else {}


def own_state(rank, filled=True):
    return {
        "loader": ckpt.PerReplica(Loader(rank if filled else None)),
        "random": ckpt.PerReplica(random.Random(rank if filled else 99)),
        "tokens": ckpt.Sum((2**53 + 1, 0, 0, 0)[rank] if filled else -1),
        "loss": ckpt.Sum((0, 0.5, 1, 1)[rank] if filled else 0),
        "rows": ckpt.Shard(np.arange(8)[2 * rank : 2 * rank + 2] * filled, [8], [2 * rank]),
    }


def save_own_state(rank, folder):
    with pytest.raises(ValueError, match=r"ckpt\.WORLD.*ckpt\.LOCAL"):
        ckpt.save(folder / "own", {"w": np.ones(1)})
    with pytest.warns(ckpt.SaveWarning, match='"by" differs between the ranks'):
        ckpt.save(folder / "own", own_state(rank), metadata={"by": str(rank)}, group=WORLD)
    ckpt.save(folder / f"local-{rank}", rank, group=ckpt.LOCAL)

    def unmarked(rank):
        return {"w": np.full(3, rank // 2), "name": "x" * rank, "ahead": Prefetcher(rank), "n": 1}

    assert ckpt.save(folder / "unmarked", unmarked(rank), group=WORLD).diverged == 3
    target = ckpt.restore(folder / "unmarked", unmarked(0), group=WORLD).tree
    assert_same(target.pop("ahead").state, Prefetcher(rank).state)
    assert_same(target, {"w": np.full(3, rank // 2), "name": "x" * rank, "n": 1})

    target = ckpt.restore(folder / "own", own_state(rank, False), group=WORLD).tree
    assert_same(target["loader"].value.state, Loader(rank).state)
    assert target["random"].value.random() == random.Random(rank).random()

    save_trusted_copies(rank, folder / "trust")

    pairs = [dist.new_group([0, 1]), dist.new_group([2, 3])]
    if rank >= 2:
        ckpt.save(folder / "pair", ckpt.Sum(rank), group=pairs[1])
        with pytest.raises(ValueError, match="not a member"):
            ckpt.save(folder / "other", 1, group=pairs[0])


def save_trusted_copies(rank, folder):
    """Copies that differ show which ranks' were read, and that only small ones were compared."""
    tree = {"large": np.full(2**22, rank, np.int8), "small": np.full(3, rank)}
    options = {"group": WORLD, "trust_copies": True}
    assert ckpt.save(folder / "compared", tree, group=WORLD).diverged == 2
    assert ckpt.save(folder / "step-1", tree, **options).diverged == 1
    assert ckpt.save_async(folder / "step-2", tree, **options).wait().diverged == 1
    with ckpt.Manager(folder / "run", background="live", **options) as manager:
        manager.save(3, tree)
    for path in ("step-1", "step-2", "run"):
        assert len(np.unique(ckpt.open(folder / path)["large"])) > 1


def restore_own_state(rank, path):
    def attempt(**options):
        target = own_state(min(rank, 3), False)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            report = ckpt.restore(path, target, group=WORLD, **options)
        return target, report, " ".join(str(warning.message) for warning in caught)

    size = dist.get_world_size()
    target, report, warned = attempt()
    assert_same(target["loader"].value.state, Loader(rank if rank < 4 else None).state)
    assert target["random"].value.random() == random.Random(rank if rank < 4 else 99).random()
    left = report.unconsumed_components if size < 4 else report.unmatched_components
    for index in range(min(size, 4), max(size, 4)):
        assert f"loader/seen@parallel_component_{index}" in left
    assert left[0] in warned
    assert_same(attempt(remap="cycle")[0]["loader"].value.state, Loader(rank % 4).state)
    assert_same(attempt(remap=[3] * size)[0]["loader"].value.state, Loader(3).state)
    return target["tokens"].value, target["loss"].value, target["rows"].value.tolist()


def test_each_ranks_state_is_kept_and_what_is_left_out_is_named(tmp_path):
    on_ranks(4, save_own_state, tmp_path)
    assert [ckpt.load(tmp_path / f"local-{rank}") for rank in range(4)] == [0, 1, 2, 3]
    assert ckpt.load(tmp_path / "pair") == 5
    assert len(listing(tmp_path / "unmarked")["w"]["components"]) == 4
    with pytest.warns(ckpt.RestoreWarning, match="w@parallel_component_3"):
        assert_same(ckpt.load(tmp_path / "unmarked", only="w"), {"w": np.zeros(3, int)})
    for size in (2, 6):
        tokens, loss, rows = zip(*on_ranks(size, restore_own_state, tmp_path / "own"), strict=True)
        assert (sum(tokens), sum(loss), rows[1]) == (2**53 + 1, 2.5, [2, 3])
    each = ckpt.load(tmp_path / "own", only="loader/*@parallel_component_*")
    for rank in range(4):
        for key, value in Loader(rank).state.items():
            assert_same(each[f"loader/{key}@parallel_component_{rank}"], value)


class Unwilling(Loader):
    def load_state_dict(self, state):
        raise KeyError("no such shard")


def fail_on_one_rank(rank, folder):
    path, weight = folder / "checkpoint", random_bits("float32", 1 << 19, rank)
    tree = {"w": ckpt.PerReplica(weight), "loader": Loader(0)}

    with pytest.raises((ValueError, TypeError)[rank], match="bad: a value of type object"):
        ckpt.save(path, {**tree, "bad": object() if rank else 1}, group=WORLD)

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20 if rank else limits[0], limits[1]))
    for save in (ckpt.save, lambda *a, **k: ckpt.save_async(*a, **k).wait()):
        with pytest.raises(OSError, match="rank 1") as caught:
            save(path, tree, group=WORLD)
        assert caught.value.errno == errno.EFBIG
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    stopped = (ckpt.CancelledError, KeyboardInterrupt)[rank]
    with ctrl_c() as press, pytest.raises(stopped):
        ckpt.save(path, tree, group=WORLD, progress=press if rank else False)

    def agree_after_ctrl_c(*arguments, agree=ckpt._distributed._ranks._agree):
        if rank:
            press()
        return agree(*arguments)

    between_steps = mock.patch("ckpt._distributed._ranks._agree", agree_after_ctrl_c)
    with ctrl_c() as press, between_steps, pytest.raises(stopped):
        ckpt.save(path, tree, group=WORLD)
    assert not (path / "manifest.json").exists()
    dist.barrier()

    ckpt.save(path, tree, group=WORLD)
    target = {"w": ckpt.PerReplica(np.zeros(len(weight) - rank, "f4")), "loader": Loader()}
    with pytest.raises(ckpt.MismatchError, match="w"):
        ckpt.restore(path, target, group=WORLD)
    assert not target["w"].value.any()
    with pytest.raises((RuntimeError, KeyError)[rank], match="no such shard"):
        ckpt.restore(path, {**tree, "loader": (Loader, Unwilling)[rank]()}, group=WORLD)


def test_a_failure_on_one_rank_reaches_all_and_the_group_goes_on(tmp_path):
    on_ranks(2, fail_on_one_rank, tmp_path)


def talk_without_gloos_workers(rank, folder):
    class PointToPoint:
        def __init__(self, *arguments, real=dist.ProcessGroupGloo):
            gloo = real(*arguments)
            self.send, self.recv = gloo.send, gloo.recv

    dist.ProcessGroupGloo = PointToPoint
    tree = {"own": ckpt.PerReplica({f"key{rank % 3}": rank}), "w": np.ones(3)}
    with ckpt.Manager(folder, group=WORLD, background=True) as manager:
        manager.save(1, tree)
        tree["own"].value.clear()
        return manager.restore_latest(tree).tree["own"].value


def test_no_message_goes_through_a_thread_that_could_abort_the_exit(tmp_path):
    """Gloo's collectives take the GIL after they have returned. Its send and recv do not."""
    found = on_ranks(5, talk_without_gloos_workers, tmp_path)
    assert found == [{f"key{rank % 3}": rank} for rank in range(5)]


def stay_away(rank, folder):
    group, real = dist.new_group(timeout=timedelta(seconds=345)), dist.ProcessGroupGloo
    patience = []

    class Connection:
        def __init__(self, store, rank, size, timeout):
            assert timeout == timedelta(seconds=345)
            self.gloo = real(store, rank, size, timeout)
            self.send = self.gloo.send

        def recv(self, *arguments):
            work = self.gloo.recv(*arguments)
            return SimpleNamespace(wait=lambda timeout: work.wait(min([timeout, *patience])))

    dist.ProcessGroupGloo = Connection
    ckpt.save(folder / "checkpoint", 1, group=group)
    if rank == 0:
        # Only now is the timeout short, so that a slow disk cannot fail the save above.
        patience.append(timedelta(seconds=0.5))
        with pytest.raises(ckpt.OutcomeUnknownError, match=r"(?i)timed out"):
            ckpt.save(folder / "checkpoint", 2, overwrite=True, group=group)
    dist.barrier()


def test_a_rank_that_never_arrives_is_a_timeout(tmp_path):
    on_ranks(2, stay_away, tmp_path)
    assert ckpt.load(tmp_path / "checkpoint") == 1


def stages(*numbers, seed=0):
    """Layers of one shape, so that only names tell the stages' slots apart."""
    torch.manual_seed(seed)
    model = nn.ModuleDict({f"layer{number}": nn.Linear(3, 3) for number in numbers})
    return {"model": model, "optimizer": torch.optim.Adam(model.parameters())}


def step_with_known_gradients(tree):
    for name, parameter in tree["model"].named_parameters():
        parameter.grad = torch.full_like(parameter, 10.0 * int(name.split(".")[-2][-1]))
    tree["optimizer"].step()


def assert_slots_are_their_own(tree):
    for name, parameter in tree["model"].named_parameters():
        expected = torch.full_like(parameter, int(name.split(".")[-2][-1]))
        torch.testing.assert_close(tree["optimizer"].state[parameter]["exp_avg"], expected)


def pipeline_and_ddp(rank, folder):
    step_with_known_gradients(tree := stages(*((1, 2), (3, 4))[rank]))
    ckpt.save(folder / "stages", tree, group=WORLD)
    ckpt.restore(folder / "stages", moved := stages(*((4,), (3, 1, 2))[rank], seed=1), group=WORLD)
    assert_slots_are_their_own(moved)

    whole = stages(4, 2, 3, 1, seed=2)
    whole["model"] = nn.parallel.DistributedDataParallel(whole["model"])
    ckpt.restore(folder / "stages", whole)
    assert_slots_are_their_own(whole)
    assert ckpt.save(folder / "ddp", whole, group=WORLD).diverged == 0


def test_every_slot_returns_to_its_parameter_across_stages_and_ddp(tmp_path):
    on_ranks(2, pipeline_and_ddp, tmp_path)
    for name in ("stages", "ddp"):
        ckpt.restore(tmp_path / name, whole := stages(3, 1, 4, 2))
        assert_slots_are_their_own(whole)
        assert len(ckpt.load(tmp_path / name)["model"]) == 8


def train_until_preempted(rank, folder):
    tree = {"w": ckpt.PerReplica(np.zeros(1000))}
    with ckpt.Manager(folder, group=WORLD, save_steps=4, background=True) as manager:
        signal.signal(signal.SIGTERM, lambda *_: manager.request_save())
        assert manager.restore_latest(tree) is None
        for step in range(1, 100):
            tree["w"].value += rank + 1
            if (rank, step) == (1, 6):
                signal.raise_signal(signal.SIGTERM)
            if manager.should_save(step):
                manager.save(step, tree)
                ckpt.save_async(folder.parent / f"beside-{step}", step, group=WORLD)
                if manager.save_requested:
                    assert (folder / f"step-{step}" / "manifest.json").exists()
                    break
        assert manager.restore(4, tree).step == 4
    ckpt.save_async(folder.parent / "last", step, group=WORLD).wait()
    return step, tree["w"].value[0]


def test_a_signal_to_one_rank_makes_all_save_the_same_step(tmp_path):
    assert on_ranks(2, train_until_preempted, tmp_path / "run") == [(6, 4), (6, 8)]
    assert [step.number for step in ckpt.Manager(tmp_path / "run").steps()] == [4, 6]
    assert ckpt.load(tmp_path / "beside-6") == 6


def make_different_calls(rank, folder):
    tree = {"w": np.ones(3), "step": 1}
    manager = ckpt.Manager(folder / "run", group=WORLD, background=True)
    manager.save(1, tree)
    manager.wait()
    calls = [
        lambda: ckpt.save(folder / "other", tree, group=WORLD),
        lambda: ckpt.save_async(folder / "other", tree, group=WORLD),
        lambda: ckpt.restore(folder / "run/step-1", tree, group=WORLD),
        lambda: ckpt.Manager(folder / "other", group=WORLD),
        lambda: manager.save(2, tree),
        lambda: manager.restore_latest(tree),
        lambda: manager.should_save(1),
        lambda: manager.delete(1),
    ]
    for pair in itertools.combinations(calls, 2):
        with pytest.raises(ckpt.MismatchError, match="not making the same calls"):
            pair[rank]()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        manager.save(3, tree, metadata={"host": str(rank)})
        manager.close()
    assert ["host" in str(each.message) for each in caught] == [True]
    if not (child := os.fork()):
        try:
            ckpt.save(folder / "other", tree, group=WORLD)
        except RuntimeError as error:
            os._exit("forked process" not in str(error))
    assert os.waitpid(child, 0)[1] == 0


def test_ranks_that_make_different_calls_are_told_and_can_go_on(tmp_path):
    on_ranks(2, make_different_calls, tmp_path)
    assert os.listdir(tmp_path) == ["run"]
    assert [step.number for step in ckpt.Manager(tmp_path / "run").steps()] == [1, 3]


def count_connections(rank, folder):
    def sockets():
        links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
        return sum("socket:" in link for link in links)

    dist.barrier()
    before = sockets()
    ckpt.save(folder / "checkpoint", ckpt.PerReplica(rank), group=WORLD)
    opened = sockets() - before

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    group = dist.new_group()
    os.environ["GLOO_SOCKET_IFNAME"] = "absent0"
    with pytest.raises(ckpt.OutcomeUnknownError, match=r"NCCL.*GLOO_SOCKET_IFNAME.*'absent0'"):
        ckpt.save(folder / "other", 1, group=group)
    return opened


def test_ranks_connect_only_to_those_they_talk_to_and_advise_on_the_interface(tmp_path):
    """Of five others, a rank never talks to the one that is three away. One socket listens."""
    assert on_ranks(6, count_connections, tmp_path) == [4 + 1] * 6
