"""Mocks of Teams, PagerDuty, a plain webhook and a mail server, on loopback."""

import email
import email.policy
import socketserver
import ssl
import subprocess
import threading

import pytest

from healthlib.notify import services
from tests.support.project import Webhook

SECRET = "s3cr3tt0k3n"


class MailServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.accepted, self.is_full = [], False


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA") and self.server.is_full:
                self.wfile.write(b"452 full\r\n")
                continue
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.accepted.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(services, "FIRST_PAUSE", 0.01)


@pytest.fixture
def plain(monkeypatch, quick):
    with Webhook() as server:
        monkeypatch.setenv("PLAIN_URL", server.url.replace("http", "json"))
        yield server


@pytest.fixture
def pager(monkeypatch, quick):
    """Apprise has PagerDuty's addresses built in, so they are replaced."""
    with Webhook() as server:
        monkeypatch.setattr("apprise.plugins.pagerduty.PAGERDUTY_API_LOOKUP", {"us": server.url})
        monkeypatch.setenv("PAGER_URL", f"pagerduty://{SECRET}@unused")
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    options = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out certificate -subj /CN=mock"
    command = ["openssl", "req", "-x509", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "certificate", folder / "key"


@pytest.fixture
def teams(monkeypatch, quick, certificate):
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Webhook()
    context.load_cert_chain(*certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate[0]))
    monkeypatch.setenv("TEAMS_URL", f"workflows://127.0.0.1:{server.server_port}/flow/{SECRET}")
    with server:
        yield server


@pytest.fixture
def mail(monkeypatch):
    with MailServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        addresses = "smtp=127.0.0.1&from=healthlib@example.com&to=finance@example.com"
        monkeypatch.setenv("MAIL_URL", f"mailto://127.0.0.1:{server.server_address[1]}?{addresses}")
        yield server
        server.shutdown()


def sections(*names):
    return "".join(f'\n[notify.{name}]\nurl_env = "{name.upper()}_URL"\n' for name in names)


def titles(plain):
    return [each["title"] for each in plain.accepted]


def card_lines(payload):
    return [run["text"] for block in payload["attachments"][0]["content"]["body"] for run in block["inlines"]]
