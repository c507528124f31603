"""Files and lake tables in buckets, in mocks of S3 and Google Cloud Storage on loopback."""

import json
import os
import shutil
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from deltalake import write_deltalake

from healthlib.config import from_mapping
from healthlib.errors import ConfigError, MissingTableError, SourceError
from tests.support.files import ids, read, source_of
from tests.support.lakes import rows
from tests.support.project import day, morning_after, orders


@pytest.mark.parametrize("address", ["s3://key:s3cr3t@lake/t", "s3://lake/t.csv?X-Amz-Signature=s3cr3t"])
def test_an_address_holds_no_secret(tmp_path, address):
    with pytest.raises(ConfigError, match="belong in the environment") as refusal:
        from_mapping({"tables": {"t": {"file": address}}}, tmp_path / "healthlib.toml")
    assert "s3cr3t" not in str(refusal.value)


def test_every_format_in_a_bucket(tmp_path, iceberg, bucket):
    frame = rows(1, 2, 3).to_pandas()
    frame.to_csv(tmp_path / "a [1].csv.gz", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    write_deltalake(tmp_path / "d", rows(9))
    write_deltalake(tmp_path / "d", rows(1, 2, 3), mode="overwrite")
    bucket.upload(tmp_path, "x")
    shutil.rmtree(tmp_path / "t")
    for name in ("a [1].csv.gz", "*.xlsx", "a.jsonl", "d/", "d/*.parquet", "t"):
        assert ids(tmp_path, f"{bucket.url}/x/{name}") == [1, 2, 3], name
    for address in (f"{bucket.url}/y/*.csv", f"{bucket.url}-gone/x"):
        with pytest.raises(MissingTableError, match=f"no file at {address[:20]}"):
            ids(tmp_path, address)


def test_a_bucket_whose_missing_keys_are_denied(tmp_path, bucket):
    """S3 answers so where the right to list is limited to a prefix."""
    write_deltalake(tmp_path / "d", rows(9))
    write_deltalake(tmp_path / "d", rows(1), mode="overwrite")
    bucket.upload(tmp_path / "d", "d")
    bucket.put("t/2026-03-02.csv", "day,id\n2026-03-02,1\n")
    bucket.put("t/2026-03-03.csv", 'day,id\n2026-03-03,"2')
    bucket.mock.hides = True
    assert ids(tmp_path, f"{bucket.url}/d") == ids(tmp_path, f"{bucket.url}/d/*.parquet") == [1]
    found = read(tmp_path, file=f"{bucket.url}/t", time_column="day")
    assert found.values["id"] == [1] and "Line 2 of 2026-03-03.csv has a quote" in found.notes
    with pytest.raises(SourceError, match="is denied"):
        ids(tmp_path, f"{bucket.url}/u.csv")


@pytest.mark.parametrize("kind", ["csv", "delta"])
def test_a_daily_run_fetches_only_the_new_file_and_a_denied_one_loses_nothing(project, bucket, kind):
    frame, address = orders([20] * 7), f"{bucket.url}/orders"

    def load(number):
        part = frame[frame["day"] == day(number)]
        if kind == "csv":
            bucket.put(f"orders/day={day(number)}/0.csv", part.drop(columns="day").to_csv(index=False))
        else:
            options = {"partition_by": ["day"], "storage_options": {"allow_http": "true"}}
            write_deltalake(address, part.reset_index(drop=True), mode="append", **options)

    for number in range(5):
        load(number)
    outcome = project.run("add", address, "--now", morning_after(4))
    assert outcome.code == 0 and "Read 5 files" in outcome.text, outcome.text
    load(5)
    bucket.fetched()
    assert project.alert(5).code == 0
    assert [key.split("/")[1] for key in bucket.fetched() if "_delta_log" not in key] == [f"day={day(5)}"]

    before = project.run("history", "--json").json
    load(6)
    bucket.mock.denies = True
    outcome = project.alert(6, "--json")
    assert (outcome.code, outcome.json["findings"]) == (2, [])
    assert outcome.json["errors"][0]["message"].startswith(f"Access to {bucket.url} is denied")
    assert "dummy-secret" not in outcome.text and project.run("history", "--json").json == before
    bucket.mock.denies = False
    assert project.alert(6).code == 0
    with source_of(project.folder, address) as source:
        assert abs(source.last_modified() - datetime.now(UTC)) < timedelta(minutes=5)


class GoogleStorage(BaseHTTPRequestHandler):
    """A mock of the part of Google's JSON API that lists and downloads objects."""

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        query, key = dict(parse_qsl(url.query)), unquote(url.path.partition("/o/")[2])

        def about(name):
            stamps = {"updated": "2026-03-03T06:00:00.000Z", "timeCreated": "2026-03-03T06:00:00.000Z"}
            return {"kind": "storage#object", "bucket": "lake", "name": name, "size": len(objects[name])} | stamps

        if "/b/lake" not in url.path:
            status, body = 403, {"error": {"code": 403, "message": "Anonymous caller does not have access."}}
        elif not key:
            found = [name for name in objects if name.startswith(query.get("prefix", ""))]
            below = [x for x in found if query.get("delimiter") and "/" in x.removeprefix(query.get("prefix", ""))]
            folders = sorted({name.rpartition("/")[0] + "/" for name in below})
            status, body = 200, {"items": [about(name) for name in found if name not in below], "prefixes": folders}
        elif key not in objects:
            status, body = 404, {"error": {"code": 404, "message": "Not Found"}}
        else:
            status, body = 200, objects[key] if query.get("alt") == "media" else about(key)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def test_the_telemetry_of_gcsfs_is_off_before_it_is_imported(tmp_path, monkeypatch):
    def need(module, extra):
        raise SourceError(f"{module} {os.environ.get('GCSFS_NO_TELEMETRY')}")

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr("healthlib.sources.files.store.need", need)
    with pytest.raises(SourceError, match="gcsfs true"):
        ids(tmp_path, "gs://lake/t")


def test_a_google_bucket(tmp_path, monkeypatch):
    # gcsfs's newer client asks Google itself what kind of bucket it is, whatever the endpoint.
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "true")  # which may probe the cloud's metadata address
    import fsspec
    import gcsfs

    assert fsspec.get_filesystem_class("gs") is gcsfs.core.GCSFileSystem
    with ThreadingHTTPServer(("127.0.0.1", 0), GoogleStorage) as server:
        server.objects = {"t/1.csv": b"id,n\n1,a\n", "t/2.csv": b"id,n\n2,b\n"}
        anonymous = {"token": "anon", "project": "none", "endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        monkeypatch.setitem(fsspec.config.conf, "gs", anonymous)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            assert [ids(tmp_path, f"gs://lake/{each}") for each in ("t", "t/*.csv", "t/2.csv")] == [[1, 2], [1, 2], [2]]
            with source_of(tmp_path, "gs://lake/t") as source:
                assert source.last_modified() == datetime(2026, 3, 3, 6, tzinfo=UTC)
            with pytest.raises(SourceError, match="Access to gs://other is denied"):
                ids(tmp_path, "gs://other/t")
        finally:
            server.shutdown()
