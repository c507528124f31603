"""A real Postgres server on loopback, and PgBouncer in front of it."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.servers import free_port, is_listening, wait_until

PASSWORD = "s3cr3t-pa55word"
USER = "nobody" if os.geteuid() == 0 else None  # neither program runs as root

_numbers = itertools.count(1)


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Postgres:
    """One database. `dsn` is a superuser's, so that only healthlib stands between a query and a write."""

    password = PASSWORD

    def __init__(self, port, name):
        self.port, self.name = port, name
        self.dsn = self.dsn_of("postgres")

    def dsn_of(self, user, password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{self.name}"

    def connect(self):
        import psycopg

        return psycopg.connect(self.dsn, autocommit=True)

    def sql(self, statements):
        with self.connect() as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None

    def disconnect_others(self, which="TRUE"):
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return len(self.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others} AND {which}"))

    def new_user(self):
        """The name of a user who has been granted nothing."""
        name = f"reader{next(_numbers)}"
        self.sql(f"CREATE USER {name} PASSWORD '{PASSWORD}'")
        return name


@contextmanager
def running_postgres():
    import psycopg

    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        _missing("no Postgres server is installed: initdb was not found")
    programs, port = Path(initdb).resolve().parent, free_port()

    def ready():
        with suppress(psycopg.OperationalError):
            return server.sql("SELECT 1")

    with tempfile.TemporaryDirectory(prefix="healthlib-postgres-") as name:
        folder, server = Path(name), Postgres(port, "postgres")
        (folder / "password").write_text(PASSWORD)
        if USER:
            for path in (folder, folder / "password"):
                shutil.chown(path, USER)
        options = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync"
        subprocess.run([programs / "initdb", *options.split()], cwd=folder, user=USER, check=True, capture_output=True)
        # The zone and the date style are odd on purpose: no answer may depend on them.
        options = f"-D data -h 127.0.0.1 -p {port} -k {folder} -F -c TimeZone=Asia/Kathmandu -c DateStyle=German"
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([programs / "postgres", *options.split()], cwd=folder, user=USER, stderr=log) as process,
        ):
            try:
                wait_until(ready, process, folder / "log")
                yield server
            finally:
                process.send_signal(3)  # SIGQUIT: stop at once, with any session that is still open


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The database, emptied. That is far quicker than a new one."""
    schemas = "SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'"
    for (schema,) in postgres_server.sql(schemas):
        postgres_server.sql(f"DROP SCHEMA {schema} CASCADE")
    postgres_server.sql("CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")
    return postgres_server


@pytest.fixture(scope="session")
def pgbouncer(postgres_server):
    """Its host and port. It pools by transaction, and knows the user `ann` with the password `right`."""
    if not (program := shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin:{os.environ['PATH']}")):
        _missing("PgBouncer is not installed")
    server, port = f"host=127.0.0.1 port={postgres_server.port} user=postgres password={PASSWORD}", free_port()
    with tempfile.TemporaryDirectory(prefix="healthlib-pgbouncer-") as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text('"ann" "right"\n')
        (folder / "pool.ini").write_text(
            f"[databases]\nshop = {server} dbname=postgres\ngone = {server} dbname=gone\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
        )
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([program, "pool.ini"], cwd=folder, user=USER, stderr=log) as process,
        ):
            try:
                wait_until(lambda: is_listening(port), process, folder / "log")
                yield f"127.0.0.1:{port}"
            finally:
                process.kill()
