"""moto and MinIO agree with us, and boto3 agrees with what we store in them."""

import os
import random
import re
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import ckpt
import pytest
import servers
from ranks import on_ranks
from servers import BUCKET
from states import BIN, assert_same, command, large, small, train_with_fsdp2

MINIO = os.environ.get("CKPT_TEST_MINIO")
only_minio = pytest.mark.parametrize("server", ["minio"], indirect=True)


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    if request.param == "minio" and not MINIO:
        pytest.skip("CKPT_TEST_MINIO does not name MinIO's program")
    folder = tmp_path_factory.mktemp("server")
    with servers.minio(MINIO, folder) if request.param == "minio" else servers.moto() as client:
        yield client


def pytest_generate_tests(metafunc):
    if not any(
        mark.args[0] == "server" for mark in metafunc.definition.iter_markers("parametrize")
    ):
        metafunc.parametrize("server", ["moto", "minio"], indirect=True)


class Place:
    def __init__(self, client, prefix):
        self.client, self.prefix, self.url = client, prefix, f"s3://{BUCKET}/{prefix}"

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=self.prefix + "/"
        )
        return [item["Key"][len(self.prefix) + 1 :] for item in pages.search("Contents") if item]

    def download(self, folder):
        for key in self.names():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(BUCKET, f"{self.prefix}/{key}", str(folder / key))


@pytest.fixture
def place(server, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.meta.endpoint_url)
    return Place(server, f"{uuid.uuid4().hex}/a b+c=d%41 é&<ü>?#")


def test_what_boto3_downloads_verifies_on_a_disk(place, tmp_path):
    ckpt.save(place.url, large())
    place.download(tmp_path)
    assert "every checksum matches" in command("ckpt-inspect", "--verify", tmp_path)
    assert_same(ckpt.load(tmp_path), large())
    assert "every checksum matches" in command("ckpt-inspect", "--verify", place.url)


def test_what_boto3_uploads_restores(place, tmp_path):
    ckpt.save(tmp_path, large())
    for file in tmp_path.iterdir():
        place.client.upload_file(str(file), BUCKET, f"{place.prefix}/{file.name}")
    assert_same(ckpt.load(place.url), large())


def test_a_checkpoint_is_replaced_only_on_request(place):
    ckpt.save(place.url, small(1))
    with pytest.raises(FileExistsError):
        ckpt.save(place.url, small(2))
    assert_same(ckpt.load(place.url), small(1))
    ckpt.save(place.url, small(3), overwrite=True)
    assert_same(ckpt.load(place.url + "/"), small(3))
    assert len(place.names()) == 2


def test_a_manager_keeps_the_newest_steps_and_copies_what_is_unchanged(place):
    with ckpt.Manager(place.url, max_to_keep=2, background=True, link_unchanged=True) as manager:
        assert manager.restore_latest(large(0)) is None
        for step in range(1, 5):
            manager.save(step, large(step, mib=21))
    assert {key.split("/")[0] for key in place.names() if "/" in key} == {"step-3", "step-4"}
    state = small(0) | {"noise": large(mib=21)["noise"] * 0}
    with ckpt.Manager(place.url) as manager:
        assert manager.restore_latest(state).step == 4
    assert_same(state, large(4, mib=21))


@pytest.mark.parametrize("ending", ["safetensors", "npz", "h5"])
def test_an_export_goes_to_a_store_and_is_read_from_it(place, tmp_path, ending):
    ckpt.save(tmp_path / "local", large())
    url = f"{place.url}/model.{ending}"
    command("ckpt-save", tmp_path / "local", "-o", url)
    assert "already exists" in command("ckpt-save", tmp_path / "local", "-o", url, status=1)
    assert_same(ckpt.load(url), large())
    place.download(tmp_path)
    assert_same(ckpt.load(tmp_path / f"model.{ending}"), large())


def test_a_missing_bucket_is_no_fresh_start(place):
    with pytest.raises(OSError, match="the bucket does not exist") as raised:
        ckpt.Manager("s3://absent/run").restore_latest(small())
    assert not isinstance(raised.value, FileNotFoundError)


def test_a_bucket_that_is_also_in_the_endpoint_is_no_fresh_start(place, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{place.client.meta.endpoint_url}/{BUCKET}")
    with pytest.raises(OSError, match="leave the bucket out of the endpoint"):
        ckpt.Manager(place.url).restore_latest(small())


@only_minio
def test_a_step_is_found_on_a_later_page_of_the_listing(place):
    def put(number):
        place.client.put_object(Bucket=BUCKET, Key=f"{place.prefix}/log-{number}", Body=b"")

    with ckpt.Manager(place.url) as manager:
        manager.save(7, small(7))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(1001)))
    with ckpt.Manager(place.url) as manager:
        assert manager.restore_latest(small(0)).step == 7


@only_minio
def test_a_wrong_secret_is_named_and_not_shown(place, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(PermissionError, match=r"from the environment.*SignatureDoesNotMatch") as e:
        ckpt.load(place.url)
    assert "mistyped" not in str(e.value)


@only_minio
def test_of_eight_racing_saves_one_wins(place):
    def race(step):
        try:
            ckpt.save(place.url, small(step))
        except FileExistsError:
            return None
        return step

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(race, range(1, 9)))
    assert_same(ckpt.load(place.url), small(winner))
    assert len(place.names()) == 2


@only_minio
def test_killed_at_fifty_moments_training_ends_as_an_unbroken_run(place, tmp_path):
    def train(folder, steps):
        return [BIN / "train-example", "--dir", folder, "--devices", "4", "--steps", str(steps)]

    began = time.monotonic()
    command(*train(place.url, 20))
    span, chance = time.monotonic() - began, random.Random(16)
    for _ in range(50):
        with subprocess.Popen(train(place.url, 10**9), stdout=subprocess.DEVNULL) as job:
            time.sleep(chance.uniform(0, min(span, 0.5)))
            assert job.poll() is None
            job.kill()
    steps = re.findall(r"step-(\d+)/manifest.json", " ".join(place.names()))
    last = max(map(int, steps)) + 15
    assert command(*train(place.url, last)).startswith("resuming")
    command(*train(tmp_path, last))
    command("ckpt-inspect", f"{place.url}/step-{last}", "--diff", tmp_path / f"step-{last}")


@only_minio
def test_fsdp2_saves_on_two_ranks_and_resumes_on_three(place):
    def train(ranks, steps):
        return on_ranks(ranks, train_with_fsdp2, place.client.meta.endpoint_url, place.url, steps)[
            0
        ]

    (saved,) = re.findall(r"saved step 2: (state \w{16})", train(2, 2))
    resumed = train(3, 4)
    assert f"restored step 2: {saved}" in resumed
    assert "saved step 4" in resumed
