"""A catalog to write Iceberg tables with, and a bucket in moto's mock of S3, on loopback."""

import logging
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
import pytest

from tests.support.project import day


def rows(*ids, number=0):
    return pa.table({"day": [day(number)] * len(ids), "id": pa.array(ids, pa.int64())})


@contextmanager
def iceberg_catalog(folder, **properties):
    from pyiceberg.catalog.sql import SqlCatalog

    with SqlCatalog(
        "tests", uri=f"sqlite:///{folder}/catalog.db", **{"warehouse": str(folder)} | properties
    ) as catalog:
        catalog.create_namespace_if_not_exists("shop")
        yield catalog


@pytest.fixture
def iceberg(tmp_path):
    with iceberg_catalog(tmp_path) as catalog:
        table = catalog.create_table("shop.t", rows(1).schema, location=str(tmp_path / "t"))
        table.append(rows(1, 2, 3))
        yield table


class Mock:
    """`requests` has the method and the path of each. While `denies` is set, all are refused.

    While `hides` is set, a missing key is refused too.
    """

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self.moto = DomainDispatcherApplication(create_backend_app)
        self.requests, self.denies, self.hides = [], False, False

    def __call__(self, environ, respond):
        self.requests.append((environ["REQUEST_METHOD"], unquote(environ["PATH_INFO"])))
        if not self.denies:
            hidden = self.hides and environ["REQUEST_METHOD"] == "HEAD"
            return self.moto(
                environ, lambda code, *rest: respond("403 Forbidden" if hidden and code[:3] == "404" else code, *rest)
            )
        respond("403 Forbidden", [("Content-Type", "application/xml")])
        body = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]


class Bucket:
    def __init__(self, mock, endpoint):
        self.mock, self.endpoint, self.name = mock, endpoint, f"lake-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.system().mkdir(self.name)

    def system(self):
        from s3fs import S3FileSystem

        return S3FileSystem(endpoint_url=self.endpoint, use_listings_cache=False)

    def put(self, key, content):
        self.system().pipe_file(f"{self.name}/{key}", content.encode() if isinstance(content, str) else content)

    def upload(self, folder, prefix):
        for file in (each for each in folder.rglob("*") if each.is_file()):
            self.put(f"{prefix}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    def fetched(self):
        """The keys whose content was asked for since the last call."""
        paths = {
            path.removeprefix(f"/{self.name}").strip("/") for method, path in self.mock.requests if method == "GET"
        }
        self.mock.requests.clear()
        return paths - {""}


@pytest.fixture(scope="session")
def s3_mock():

    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, mock := Mock(), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield mock, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture
def bucket(s3_mock, monkeypatch, tmp_path):
    mock, endpoint = s3_mock
    mock.denies = mock.hides = False
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy-secret", "ENDPOINT_URL": endpoint}
    settings |= {"REGION": "us-east-1", "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    settings |= dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "none"))
    for name in ("PROFILE", "SESSION_TOKEN", "ENDPOINT_URL_S3", "WEB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return Bucket(mock, endpoint)
