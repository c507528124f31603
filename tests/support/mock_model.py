"""A mock of an OpenAI-compatible endpoint, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.section = f'\n[ai]\nendpoint = "http://127.0.0.1:{self.server_port}/v1"\nmodel = "mock"\n'
        self.status, self.body, self.requests = 200, "", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """The client hangs up on a reply that is too long."""

    def say(self, content):
        self.body = json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})

    def draft(self, *checks):
        self.say(json.dumps({"checks": checks}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], "body": sent})
        data = self.server.body.encode()
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
