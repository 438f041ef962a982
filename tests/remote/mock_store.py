"""An object store on loopback that checks signatures, fails on demand, and can keep the rules of
R2 or of Google Cloud Storage. It also serves its objects as a plain web server would."""

import contextlib
import hashlib
import hmac
import itertools
import re
import threading
import time
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, quote_plus, unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

BUCKET = "bucket"
SIGNATURE = r"(\w+)-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"


@dataclass
class Reply:
    code: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, code, name, message="refused", **headers):
        body = f"<Error><Code>{name}</Code><Message>{escape(message)}</Message></Error>"
        self.reply = Reply(code, body.encode(), headers)


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int

    def __post_init__(self):
        self.path, _, query = self.target.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.bucket, _, self.key = unquote(self.path[1:]).partition("/")
        self.sent = 0


@dataclass
class Stored:
    body: bytes
    metadata: dict = field(default_factory=dict)
    time: float = field(default_factory=time.time)
    generation: int = field(default_factory=itertools.count(1).__next__)

    @property
    def tag(self):
        return f'"{self.generation:032x}"'


@dataclass
class Upload:
    key: str
    metadata: dict = field(default_factory=dict)
    time: float = field(default_factory=time.time)
    parts: dict = field(default_factory=dict)


def element(name, *children, **texts):
    inner = "".join(f"<{key}>{escape(str(text))}</{key}>" for key, text in texts.items())
    return f"<{name}>{inner}{''.join(children)}</{name}>"


def document(*arguments, **texts):
    return Reply(body=('<?xml version="1.0"?>' + element(*arguments, **texts)).encode())


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the client has given up
            super().handle()

    def serve(self):
        size = int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, self.path, headers, self.rfile.read(size), self.client_address[1]
        )
        if len(request.body) < size:
            raise ConnectionResetError
        self.server.log.append(request)
        fault = self.server.fault(request)
        if fault == "stall":
            self.rfile.read(1)
            raise ConnectionResetError
        reply = fault if isinstance(fault, Reply) else self.server.answer(request)
        request.body, request.sent = b"", len(reply.body)
        if fault == "lost" or (fault == "cut" and not reply.body):
            raise ConnectionResetError
        self.send_response(reply.code)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if fault == "cut" else reply.body)
        self.close_connection |= fault == "cut"

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """Answers each request with `answer`. `fault` sees it first, and may return a reply in its
    place, "stall" to leave it undone and unanswered, or "lost" or "cut" to spoil its reply."""

    request_queue_size = 256

    def __init__(self, answer=None, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answer = answer or self.answer
        self.fault = lambda request: None
        self.log = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Store(Server):
    def __init__(self, rules="s3", tls=None):
        self.rules = rules  # or "r2", "gcs", "lax" (it ignores conditions), "old" (it refuses them)
        self.objects, self.uploads = {}, {}
        self.secrets = {"dummykey": "dummysecret"}
        self.tokens = {}  # what must come with a key; under "bearer", Google's token
        self.public = False
        self.region = None
        self.page = 1000
        self.lock = threading.Lock()
        self.numbers = itertools.count()
        super().__init__(tls=tls)

    def answer(self, request):
        try:
            self.authorize(request)
            if request.bucket != BUCKET:
                raise Refusal(404, "NoSuchBucket")
            with self.lock:
                return self.route(request)(request)
        except Refusal as refusal:
            return refusal.reply

    def authorize(self, request):
        given = request.headers.get("authorization", "")
        if not given and self.public and request.method == "GET":
            return
        if given.startswith("Bearer "):
            if given[7:] != self.tokens.get("bearer"):
                raise Refusal(401, "AuthenticationRequired")
        elif match := re.fullmatch(SIGNATURE, given):
            self.check_signature(request, *match.groups())
        else:
            raise Refusal(403, "AccessDenied")

    def check_signature(self, request, kind, key, scope, names, signature):
        headers, start = request.headers, "x-goog-" if kind == "GOOG4" else "x-amz-"
        if self.region not in (None, scope.split("/")[1]):
            raise Refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": self.region})
        if key not in self.secrets:
            raise Refusal(403, "InvalidAccessKeyId")
        if (token := headers.get("x-amz-security-token")) != self.tokens.get(key):
            raise Refusal(400, "ExpiredToken", f"The token {token} has expired")
        if any(name.startswith("x-") and not name.startswith(start) for name in headers):
            raise Refusal(400, "ExcessHeaderValues")
        body_hash = headers[start + "content-sha256"]
        if body_hash not in ("UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest()):
            raise Refusal(400, "XAmzContentSHA256Mismatch")
        query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(request.query.items()))
        signed = sorted({*names.split(";"), "host", *(n for n in headers if n.startswith(start))})
        lines = "".join(f"{name}:{headers[name]}\n" for name in signed)
        path = quote(unquote(request.path))
        canonical = "\n".join([request.method, path, query, lines, ";".join(signed), body_hash])
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        text = f"{kind}-HMAC-SHA256\n{headers[start + 'date']}\n{scope}\n{digest}"
        expected = (kind + self.secrets[key]).encode()
        for step in [*scope.split("/"), text]:
            expected = hmac.digest(expected, step.encode(), "sha256")
        if expected.hex() != signature:
            raise Refusal(403, "SignatureDoesNotMatch")

    def route(self, request):
        if "uploadId" in request.query:
            if request.query["uploadId"] not in self.uploads:
                raise Refusal(404, "NoSuchUpload")
            ways = {"PUT": self.put_part, "POST": self.complete, "DELETE": self.abort}
            return ways.get(request.method, self.list_parts)
        if "uploads" in request.query:
            return self.start_upload if request.key else self.list_uploads
        if not request.key:
            return self.list_objects
        return {"GET": self.get, "PUT": self.put, "DELETE": self.delete}[request.method]

    def find(self, key):
        if key not in self.objects:
            raise Refusal(404, "NoSuchKey")
        return self.objects[key]

    def get(self, request):
        stored = self.find(request.key)
        size = len(stored.body)
        headers = {"ETag": stored.tag, "Last-Modified": formatdate(stored.time, usegmt=True)}
        headers |= stored.metadata | {"x-goog-generation": stored.generation}
        if "range" not in request.headers:
            return Reply(200, stored.body, headers)
        first, last = map(int, request.headers["range"][6:].split("-"))
        if first >= size:
            raise Refusal(416, "InvalidRange")
        headers["Content-Range"] = f"bytes {first}-{min(last, size - 1)}/{size}"
        return Reply(206, stored.body[first : last + 1], headers)

    def check_conditions(self, request):
        old, headers = self.objects.get(request.key), request.headers
        if self.rules == "gcs":
            wanted = headers.get("x-goog-if-generation-match")
            if wanted and request.method == "POST":
                raise Refusal(400, "NotImplemented")
            if wanted and int(wanted) != (old.generation if old else 0):
                raise Refusal(412, "PreconditionFailed")
        elif self.rules == "old" and {"if-match", "if-none-match"} & headers.keys():
            raise Refusal(501, "NotImplemented")
        elif self.rules != "lax":
            if "if-match" in headers and headers["if-match"] != self.find(request.key).tag:
                raise Refusal(412, "PreconditionFailed")
            if "if-none-match" in headers and old:
                raise Refusal(412, "PreconditionFailed")

    def incoming(self, request):
        """The bytes that a PUT brings or copies, and whether it copies them."""
        start = "x-goog-" if self.rules == "gcs" else "x-amz-"
        source = request.headers.get(start + "copy-source")
        if not source:
            return request.body, False
        body = self.find(unquote(source).split("/", 2)[2]).body
        if wanted := request.headers.get("x-amz-copy-source-range"):
            first, last = map(int, wanted[6:].split("-"))
            body = body[first : last + 1]
        return body, True

    def metadata(self, request):
        return {name: value for name, value in request.headers.items() if "-meta-" in name}

    def put(self, request):
        self.check_conditions(request)
        body, copied = self.incoming(request)
        stored = self.objects[request.key] = Stored(body, self.metadata(request))
        if copied:
            return document("CopyObjectResult", ETag=stored.tag)
        return Reply(headers={"ETag": stored.tag})

    def delete(self, request):
        if not self.objects.pop(request.key, None) and self.rules == "gcs":
            raise Refusal(404, "NoSuchKey")
        return Reply(204)

    def start_upload(self, request):
        name = f"up+load/{next(self.numbers)}="
        self.uploads[name] = Upload(request.key, self.metadata(request))
        return document("InitiateMultipartUploadResult", UploadId=name)

    def put_part(self, request):
        body, copied = self.incoming(request)
        part = Stored(body)
        self.uploads[request.query["uploadId"]].parts[int(request.query["partNumber"])] = part
        if copied:
            return document("CopyPartResult", ETag=part.tag)
        return Reply(headers={"ETag": part.tag})

    def complete(self, request):
        upload = self.uploads[request.query["uploadId"]]
        named = [(int(p[0].text), p[1].text) for p in ElementTree.fromstring(request.body)]
        if named != [(n, upload.parts[n].tag) for n in range(1, len(upload.parts) + 1)]:
            raise Refusal(400, "InvalidPart")
        bodies = [upload.parts[number].body for number, _ in named]
        if any(len(body) < 5 << 20 for body in bodies[:-1]):
            raise Refusal(400, "EntityTooSmall")
        sizes = [len(body) for body in bodies]
        if self.rules == "r2" and (len(set(sizes[:-1])) > 1 or sizes[-1] > sizes[0]):
            raise Refusal(400, "InvalidPart", "All parts but the last must have the same length")
        self.check_conditions(request)
        self.objects[request.key] = Stored(b"".join(bodies), upload.metadata)
        del self.uploads[request.query["uploadId"]]
        return Reply(body=b"  \n" + document("CompleteMultipartUploadResult").body)

    def abort(self, request):
        del self.uploads[request.query["uploadId"]]
        return Reply(204)

    def list_parts(self, request):
        parts = self.uploads[request.query["uploadId"]].parts.values()
        rows = [element("Part", LastModified=timestamp(part.time)) for part in parts]
        return document("ListPartsResult", *rows, IsTruncated="false")

    def list_uploads(self, request):
        rows = [
            element("Upload", Key=upload.key, UploadId=name, Initiated=timestamp(upload.time))
            for name, upload in self.uploads.items()
            if upload.key.startswith(request.query.get("prefix", ""))
        ]
        return document("ListMultipartUploadsResult", *rows, IsTruncated="false")

    def describe(self, name):
        if name not in self.objects:
            return element("CommonPrefixes", Prefix=quote_plus(name, "/"))
        stored = self.objects[name]
        facts = {"Size": len(stored.body), "ETag": stored.tag}
        return element(
            "Contents", Key=quote_plus(name, "/"), LastModified=timestamp(stored.time), **facts
        )

    def list_objects(self, request):
        prefix, after = request.query["prefix"], request.query.get("continuation-token", "")
        keys = [key[len(prefix) :] for key in self.objects if key.startswith(prefix)]
        names = {prefix + "".join(key.partition("/")[:2]) for key in keys}
        names = sorted(name for name in names if name > after)
        page = names[: min(self.page, int(request.query.get("max-keys", 1000)))]
        more = {"NextContinuationToken": page[-1]} if page != names else {}
        more |= {"IsTruncated": str(page != names).lower(), "EncodingType": "url"}
        return document("ListBucketResult", *map(self.describe, page), **more)

    def put_folder(self, folder, prefix):
        for file in folder.rglob("*"):
            if file.is_file():
                self.objects[f"{prefix}/{file.relative_to(folder)}"] = Stored(file.read_bytes())
