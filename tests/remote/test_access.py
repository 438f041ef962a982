"""Where settings and credentials come from, and who is trusted."""

import datetime
import ipaddress
import itertools
import json
import os
import ssl
import sys
import time
from urllib.parse import parse_qs

import ckpt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mock_store import Reply, Server, Store, document, element, timestamp
from states import URL, assert_same, command, large, small

KEYS = "aws_access_key_id = dummykey\naws_secret_access_key = dummysecret\n"
SUBJECT_HASH = "756b76dc"  # of CN=test, from openssl x509 -subject_hash


@pytest.fixture
def keyless(store, monkeypatch):
    for kind in ("AWS", "GS"):
        monkeypatch.delenv(f"{kind}_ACCESS_KEY_ID")
        monkeypatch.delenv(f"{kind}_SECRET_ACCESS_KEY")
    return store


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(variable, text):
        (tmp_path / variable).write_bytes(text.encode())
        monkeypatch.setenv(variable, str(tmp_path / variable))

    return write


def round_trip(url=URL):
    ckpt.save(url, small(), overwrite=True)
    assert_same(ckpt.load(url), small())


def issuer(store, seconds=3600):
    """Makes temporary keys that the store accepts."""
    numbers = itertools.count()

    def issue():
        key = f"key{next(numbers)}"
        store.secrets[key], store.tokens[key] = "secret/" + key, "token+" + key
        expiry = timestamp(time.time() + seconds)
        keys = {"AccessKeyId": key, "SecretAccessKey": store.secrets[key], "Expiration": expiry}
        return keys | {"SessionToken": store.tokens[key]}

    return issue


def as_json(keys):
    return Reply(body=json.dumps(keys).replace("SessionToken", "Token").encode())


@pytest.mark.parametrize(
    "text",
    [
        f"[default]\n{KEYS}",
        "\ufeff" + f"; mine\n[default]  # note\n{KEYS}\n".replace("\n", "\r\n"),
        f"[other]\naws_access_key_id=no\n[ default ]\n{KEYS.replace(' = ', ':').rstrip()}",
        "[default]\n  AWS_ACCESS_KEY_ID\t= dummykey \n  aws_secret_access_key=dummysecret",
    ],
)
def test_a_credentials_file_as_people_save_it(keyless, write, text):
    write("AWS_SHARED_CREDENTIALS_FILE", text)
    round_trip()


@pytest.mark.parametrize("secret", ['"dummysecret"', "dummysecret # mine"])
def test_quotes_and_comments_that_became_part_of_a_key_are_named(keyless, write, secret):
    write("AWS_SHARED_CREDENTIALS_FILE", f"[default]\n{KEYS.replace('dummysecret', secret)}")
    with pytest.raises(PermissionError, match="remove the quotes or the comment"):
        ckpt.load(URL)


def test_the_older_name_of_the_session_token_is_known(keyless, write):
    keyless.tokens["dummykey"] = "older"
    write("AWS_SHARED_CREDENTIALS_FILE", f"[default]\n{KEYS}aws_security_token = older")
    round_trip()


@pytest.mark.parametrize("cut", [0, -5])
def test_a_credentials_file_that_was_caught_half_written_is_read_again(keyless, write, cut):
    whole = f"[default]\n{KEYS}"
    write("AWS_SHARED_CREDENTIALS_FILE", whole[:cut])
    keyless.fault = lambda request: write("AWS_SHARED_CREDENTIALS_FILE", whole)
    ckpt.save(URL, small())
    assert_same(ckpt.load(URL), small())


def test_a_profile_gives_the_keys_and_the_endpoint(keyless, write, monkeypatch):
    """The region is one from which no default endpoint can be formed."""
    services = f"[services local]\ns3 =\n  endpoint_url = {keyless.url}/\n"
    profile = f'[profile "my lab"]\nservices = local\n{KEYS}'
    write("AWS_CONFIG_FILE", profile + services)
    monkeypatch.setenv("AWS_PROFILE", "my lab")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "lab/1")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    keyless.answer = lambda request: Reply(403)
    with pytest.raises(PermissionError, match="the AWS profile 'my lab'"):
        ckpt.load("s3://never-seen/checkpoint")
    assert "/lab/1/s3/" in keyless.log[0].headers["authorization"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aws_secret_access_key = hush", "line 1: a .section. must come first"),
        ("[default]\n\nhush", "line 3: it is neither"),
        ("[default]\naws_access_key_id = hush", "an access key without its secret"),
        (f"[default]\nsso_session = x\n{KEYS}", "has sso_session.*credential_process"),
        (f"[default]\nrole_arn = x\n{KEYS}", "has role_arn without"),
        ("[default]\ncredential_process = false hush", "false ended with the status 1"),
        ("[default]\ncredential_process = echo hush", "credential_process: the answer is not JSON"),
        ("[default]\ncredential_process = /absent hush", "cannot run /absent"),
    ],
)
def test_a_mistake_in_a_profile_is_named_and_no_secret_shown(keyless, write, text, message):
    write("AWS_CONFIG_FILE", text)
    with pytest.raises((ValueError, OSError), match=message) as raised:
        ckpt.Manager(URL).restore_latest(small())
    assert "hush" not in str(raised.value)
    assert keyless.log == []


def test_a_process_is_run_once_and_without_a_shell(keyless, write, tmp_path):
    script = "import sys; open(sys.argv[1], 'a').write('x'); print(sys.argv[2])"
    (tmp_path / "a $b.py").write_text(script)
    keys = json.dumps(issuer(keyless)() | {"Version": 1})
    line = f"{sys.executable} \"{tmp_path}/a $b.py\" {tmp_path}/runs '{keys}'"
    write("AWS_CONFIG_FILE", f"[default]\ncredential_process = {line}")
    round_trip()
    assert (tmp_path / "runs").read_text() == "x"


def test_a_web_identity_is_exchanged(keyless, write, monkeypatch):
    def exchange(request):
        form = parse_qs(request.body.decode())
        assert (form["WebIdentityToken"], form["RoleArn"]) == (["a+b&c"], ["arn:role/x"])
        keys = element("Credentials", **issuer(keyless)())
        return document("Response", element("AssumeRoleWithWebIdentityResult", keys))

    with Server(exchange) as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
        monkeypatch.setenv("AWS_ROLE_ARN", "arn:role/x")
        write("AWS_WEB_IDENTITY_TOKEN_FILE", "a+b&c\n")
        round_trip()
        assert len(sts.log) == 1


def test_an_instances_role_is_fetched_in_a_session(keyless, monkeypatch):
    def answer(request):
        if request.method == "PUT":
            return Reply(body=b"session")
        assert request.headers["x-aws-ec2-metadata-token"] == "session"
        return as_json(issuer(keyless)()) if request.path.endswith("/r") else Reply(body=b"r\n")

    with Server(answer) as service:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.url)
        with pytest.raises(PermissionError, match="no credentials were found"):
            ckpt.load(URL)
        assert service.log == []
        with monkeypatch.context() as patch:
            patch.delenv("AWS_EC2_METADATA_DISABLED")
            round_trip()
        assert [request.method for request in service.log] == ["PUT", "GET", "GET"]


def test_a_containers_keys_are_renewed_when_they_expire_during_a_save(keyless, write, monkeypatch):
    def expire(request):
        if request.query.get("partNumber") == "2":
            keyless.tokens["key0"] = "revoked"

    issue = issuer(keyless)
    with Server(lambda request: as_json(issue())) as service:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.url + "/expiring")
        write("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod")
        keyless.fault = expire
        ckpt.save(URL, large())
        assert [request.headers["authorization"] for request in service.log] == ["pod", "pod"]
        assert_same(ckpt.load(URL), large())


def test_keys_are_renewed_before_they_expire(keyless, monkeypatch):
    issue = issuer(keyless, seconds=2)
    with Server(lambda request: as_json(issue())) as service:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.url + "/brief")
        round_trip()
        time.sleep(1)
        round_trip()
    assert "key0/" not in keyless.log[-1].headers["authorization"]


def test_a_token_that_the_store_quotes_is_not_shown(store, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush")
    with pytest.raises(OSError, match="ExpiredToken") as raised:
        ckpt.load(URL)
    assert "hush" not in str(raised.value)


def test_a_public_bucket_needs_no_credentials(keyless, tmp_path):
    ckpt.save(tmp_path, small())
    keyless.put_folder(tmp_path, "run/checkpoint")
    keyless.public = True
    assert_same(ckpt.load(URL), small())


def test_a_buckets_region_is_learnt_once(store):
    store.region = "eu-west-3"
    round_trip()
    assert sum("/eu-west-3/" not in r.headers["authorization"] for r in store.log) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("GOOGLE_OAUTH_ACCESS_TOKEN", "ya29.x"), ("CKPT_GS_TOKEN_COMMAND", "echo ya29.x")],
)
def test_google_takes_a_bearer_token(keyless, monkeypatch, name, value):
    keyless.rules, keyless.tokens["bearer"] = "gcs", "ya29.x"
    monkeypatch.setenv(name, value)
    round_trip("gs://bucket/checkpoint")


def self_signed(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256()).public_bytes(pem)
    plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate + key.private_bytes(pem, *plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_certificate_must_be_trusted(tmp_path, monkeypatch, variable):
    with Store(tls=self_signed(tmp_path / "pem")) as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        with pytest.raises(OSError, match=r"the certificate of 127.0.0.1:\d+ cannot be verified"):
            ckpt.save(URL, small())
        assert store.log == []
        monkeypatch.setenv(variable, str(tmp_path / "pem"))
        ckpt.save(URL, large())
        assert_same(ckpt.load(URL), large())


def test_https_to_a_plain_server_is_named(store, monkeypatch):
    def answer(handler):
        handler.request.recv(4096)
        handler.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    monkeypatch.setattr(store.RequestHandlerClass, "handle", answer)
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url.replace("http", "https"))
    with pytest.raises(OSError, match=r"does not answer in TLS.*may need http://"):
        ckpt.load(URL)


def test_a_folder_of_certificates_is_trusted_and_so_is_the_file_beside_it(tmp_path, monkeypatch):
    """Each command is a new process, which tries the folder first."""
    ckpt.save(tmp_path / "local", small())
    with Store(tls=self_signed(tmp_path / "pem")) as store:
        store.put_folder(tmp_path / "local", "run/checkpoint")
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        assert "cannot be verified" in command("ckpt-inspect", URL, status=1)
        with monkeypatch.context() as patch:
            patch.setenv("SSL_CERT_FILE", str(tmp_path / "pem"))
            command("ckpt-inspect", URL, "--verify")
        (tmp_path / "pem").rename(tmp_path / f"{SUBJECT_HASH}.0")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "not even read"))
        command("ckpt-inspect", URL, "--verify")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_connections_are_kept_but_not_shared_with_a_forked_child(store):
    round_trip()
    ports = {request.port for request in store.log}
    assert len(ports) < len(store.log) / 2
    store.log.clear()
    if (child := os.fork()) == 0:
        try:
            os._exit(int(ckpt.load(URL)["step"]))
        finally:
            os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
    assert store.log
    assert not ports & {request.port for request in store.log}
    round_trip()
