"""What goes over the wire: the rules of each kind of store, round trips, and bytes."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ckpt
import numpy as np
import pytest
import safetensors.numpy
from mock_store import Reply, Server, Stored
from states import BIN, URL, assert_same, command, large, noise, small, takes_round_trips


@pytest.mark.parametrize(("rules", "scheme"), [("r2", "s3"), ("gcs", "gs")])
def test_parts_copies_and_conditions_keep_a_stores_rules(store, rules, scheme):
    store.rules, store.page = rules, 2
    with ckpt.Manager(f"{scheme}://bucket/a b+é", max_to_keep=1, link_unchanged=True) as manager:
        for step in (1, 2, 3):
            store.log.clear()
            manager.save(step, large(step, mib=21))
    assert sum(int(request.headers.get("content-length", 0)) for request in store.log) < 1 << 20
    assert_same(ckpt.load(f"{scheme}://bucket/a b+é/step-3"), large(3, mib=21))
    assert not [key for key in store.objects if "step-2" in key]


@pytest.mark.parametrize(("rules", "scheme"), [("s3", "s3"), ("gcs", "gs")])
def test_of_eight_saves_that_commit_at_once_one_wins(store, rules, scheme):
    def meet(request):
        if request.method == "PUT" and request.key.endswith("manifest.json"):
            barrier.wait(60)

    def race(step):
        try:
            ckpt.save(url, small(step))
        except FileExistsError:
            return None
        return step

    store.rules, store.fault, barrier = rules, meet, threading.Barrier(8)
    url = f"{scheme}://bucket/race"
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(race, range(1, 9)))
    assert_same(ckpt.load(url), small(winner))
    assert len(store.objects) == 2


def test_a_store_that_refuses_conditions_works_with_a_warning(store):
    store.rules = "old"
    with pytest.warns(ckpt.SaveWarning, match="no conditional writes"):
        ckpt.save(URL, small())
    assert_same(ckpt.load(URL), small())


def test_a_store_that_ignores_conditions_still_keeps_an_earlier_save(store):
    store.rules = "lax"
    ckpt.save(URL, small(1))
    with pytest.raises(FileExistsError):
        ckpt.save(URL, small(2))
    assert_same(ckpt.load(URL), small(1))


@pytest.mark.parametrize(
    ("ranks", "kind", "requests", "most"),
    [(1, "plain", 32, 3), (16, "plain", 32, 3), (16, "sum", 32, 2), (16, "plain", 1, 3)],
)
def test_a_small_checkpoint_restores_in_few_round_trips(
    store, monkeypatch, ranks, kind, requests, most
):
    def load():
        each = {f"v{rank}": rank for rank in range(ranks)}
        assert_same(ckpt.load(URL), each | ({"sum": sum(each.values())} if kind == "sum" else {}))

    command(BIN.parent / "tests" / "remote-ranks", str(ranks), URL, kind)
    assert len(store.objects) == ranks + 1
    monkeypatch.setenv("CKPT_REMOTE_REQUESTS", str(requests))
    assert takes_round_trips(store, load, most)


@pytest.mark.parametrize(("name", "most"), [("checkpoint", 3), ("m.safetensors", 5)])
def test_small_tensors_that_lie_far_apart_are_asked_for_at_once(store, name, most):
    def load():
        found = ckpt.load(f"s3://bucket/run/{name}", only="*.bias")
        assert_same(found, {key: value for key, value in state.items() if "bias" in key})

    state = {}
    for i in range(10, 30):
        state |= {f"{i}.bias": noise(4096) + i, f"{i}.weight": noise(320 << 10)}
    ckpt.save(URL, state)
    store.objects["run/m.safetensors"] = Stored(safetensors.numpy.save(state))
    assert takes_round_trips(store, load, most)


def test_the_steps_of_a_run_are_surveyed_together(store):
    def resume():
        with ckpt.Manager(URL) as manager:
            assert manager.restore_latest(small(0)).step == 12

    with ckpt.Manager(URL, max_to_keep=12) as manager:
        for step in range(1, 13):
            manager.save(step, small(step))
    assert takes_round_trips(store, resume, 6)
    assert takes_round_trips(store, lambda: assert_same(ckpt.load(URL), small(12)), 14)


def test_files_that_are_too_many_to_ask_for_at_once_are_each_asked_for_once(store, monkeypatch):
    command(BIN.parent / "tests" / "remote-ranks", "16", URL, "plain")
    monkeypatch.setenv("CKPT_REMOTE_REQUESTS", "2")
    store.log.clear()
    assert_same(ckpt.load(URL), {f"v{rank}": rank for rank in range(16)})
    assert sorted(request.key for request in store.log) == sorted(store.objects)


def test_parts_in_flight_stay_within_the_memory_that_is_set(store, monkeypatch):
    flying, seen, numbers = set(), [], itertools.count()

    def watch(request):
        if "partNumber" in request.query:
            flying.add(number := next(numbers))
            time.sleep(0.2)
            seen.append(len(flying))
            flying.remove(number)

    monkeypatch.setenv("CKPT_REMOTE_MEMORY_MIB", "10")
    store.fault = watch
    ckpt.save(URL, large(mib=50))
    assert len(seen) == 11
    assert max(seen) <= 2


def test_only_what_is_needed_is_fetched(store, tmp_path):
    def fetched():
        return sum(store.log.pop().sent for _ in range(len(store.log)))

    ckpt.save(URL, large())
    command("ckpt-save", URL, "-o", "s3://bucket/model.safetensors")
    fetched()
    assert "noise" in command("ckpt-inspect", "s3://bucket/model.safetensors")
    assert fetched() < 40_000
    assert ckpt.load(URL, only="step")["step"] == 1
    assert fetched() < 40_000


def test_many_small_foreign_tensors_share_requests(store, tmp_path):
    state = {f"w{i:03}": np.full(1000, i) for i in range(400)}
    np.savez(tmp_path / "model.npz", **state)
    command("ckpt-save", tmp_path / "model.npz", "-o", "s3://bucket/model.safetensors")
    store.log.clear()
    assert_same(ckpt.load("s3://bucket/model.safetensors"), state)
    assert len(store.log) < 50


@pytest.mark.parametrize("change", ["missing", "cut short", "checksum"])
def test_damage_in_a_store_is_damage(store, change):
    ckpt.save(URL, small())
    (key,) = (key for key in store.objects if key.endswith(".h5"))
    body = store.objects.pop(key).body
    if change != "missing":
        flipped = body[:5000] + bytes(100) + body[5100:]
        store.objects[key] = Stored(body[:100] if change == "cut short" else flipped)
    with pytest.raises(ckpt.DamagedError, match=change):
        ckpt.load(URL)


def test_a_foreign_file_that_is_replaced_while_it_is_read_is_noticed(store):
    def replace(request):
        if not request.headers.get("range", "bytes=0").startswith("bytes=0"):
            store.objects["m.safetensors"] = Stored(store.objects["m.safetensors"].body)

    ckpt.save(URL, large())
    command("ckpt-save", URL, "-o", "s3://bucket/m.safetensors")
    store.fault = replace
    with pytest.raises(ckpt.DamagedError, match="has changed"):
        ckpt.load("s3://bucket/m.safetensors")


@pytest.mark.parametrize(
    ("url", "message"),
    [("s3://", "bucket's name"), ("s3://bucket/a/../b", "has no '..'"), ("s3://b?x", "bucket's")],
)
def test_an_impossible_url_is_refused_before_any_request(store, url, message):
    with pytest.raises(ValueError, match=message):
        ckpt.save(url, small())
    assert store.log == []


@pytest.mark.parametrize("url", ["s3://key:hush@bucket/a", "http://127.0.0.1:hush/x@127.0.0.1/a"])
def test_a_secret_in_a_url_that_is_refused_is_not_shown(store, url):
    shown = command("ckpt-inspect", url, status=1) + command("ckpt-save", url, "-o", URL, status=1)
    ckpt.save(URL, small())
    shown += command("ckpt-save", URL, "-o", url, status=1)
    calls = [lambda url: ckpt.save(url, small()), lambda url: ckpt.export(small(), url)]
    for call in (*calls, ckpt.load, ckpt.Manager, ckpt.verify):
        with pytest.raises(ValueError) as raised:
            call(url)
        shown += str(raised.value)
    assert "hush" not in shown


def test_what_is_remote_cannot_be_mapped(store):
    ckpt.save(URL, small())
    with pytest.raises(ValueError, match="cannot be mapped"):
        ckpt.load(URL, mmap=True)


@pytest.fixture
def site(store):
    """The store's objects, as a web server gives them."""
    ckpt.save("s3://bucket/é b", large())
    command("ckpt-save", "s3://bucket/é b", "-o", "s3://bucket/m.safetensors")
    store.authorize = lambda request: None
    store.log.clear()
    return store


def test_a_web_server_is_read_and_never_written(site):
    assert_same(ckpt.load(f"{site.url}/bucket/é b/"), large())
    assert_same(ckpt.load(f"{site.url}/bucket/m.safetensors"), large())
    with pytest.raises(FileNotFoundError):
        ckpt.load(f"{site.url}/bucket/absent")
    assert "can only be read" in command(
        "ckpt-save", "s3://bucket/é b", "-o", site.url + "/x", status=1
    )
    assert {request.method for request in site.log} == {"GET"}


def test_a_token_does_not_follow_a_redirect_to_another_host(site, monkeypatch):
    monkeypatch.setenv("CKPT_HTTP_TOKEN", "hush")
    with Server(lambda r: Reply(302, headers={"Location": f"{site.url}/bucket{r.path}"})) as hub:
        assert_same(ckpt.load(hub.url + "/m.safetensors"), large())
    assert {request.headers["authorization"] for request in hub.log} == {"Bearer hush"}
    assert not [request for request in site.log if "authorization" in request.headers]
    assert len(hub.log) < len(site.log) / 2


@pytest.mark.parametrize(("name", "status"), [("m.safetensors", 0), ("é b", 0), ("absent", 1)])
def test_a_password_or_a_signature_is_sent_but_never_shown(site, tmp_path, name, status):
    url = f"{site.url.replace('//', '//me:hush@')}/bucket/{name}?signature=hush//%2B"
    shown = command("ckpt-save", url, "-o", tmp_path / "copy", status=status)
    for option in ([], ["--json"], ["--verify"]):
        shown += command("ckpt-inspect", url, *option, status=status)
    assert "hush" not in shown
    assert not [file for file in tmp_path.glob("*/*") if b"hush" in file.read_bytes()]
    assert site.log[0].target.endswith("?signature=hush//%2B")
    assert site.log[0].headers["authorization"] == "Basic bWU6aHVzaA=="


def test_a_password_serves_the_shards_beside_an_index(site):
    command("ckpt-save", "s3://bucket/é b", "-o", "s3://bucket/s.safetensors", "--max-shard-size=9")
    site.fault = lambda request: None if "authorization" in request.headers else Reply(401)
    url = f"{site.url.replace('//', '//me:hush@')}/bucket/s.safetensors.index.json"
    command("ckpt-inspect", url, "--stats")


def test_a_server_without_ranges_and_a_loop_of_redirects_are_named(site):
    site.fault = lambda request: request.headers.pop("range", None) and None
    with pytest.raises(Exception, match="does not send ranges"):
        ckpt.load(f"{site.url}/bucket/m.safetensors")
    site.fault = lambda request: Reply(301, headers={"Location": "/again"})
    with pytest.raises(OSError, match="redirects more than 10 times"):
        ckpt.load(f"{site.url}/bucket/m.safetensors")
