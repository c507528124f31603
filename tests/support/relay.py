"""A TCP relay on loopback, which stands for a network that is slow or that fails."""

import queue
import socket
import socketserver
import threading
import time
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    """`delay` is added each way, in seconds. After `cut_after` more pieces, one connection is cut."""

    daemon_threads = True

    def __init__(self, target_port, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.target_port, self.delay = self.server_address[1], target_port, delay
        self.cut_after, self.cuts = None, 0
        self.is_silent = False  # nothing passes, and nothing is closed

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_silent = False
        self.shutdown()
        self.server_close()

    def lets_pass(self):
        if self.cut_after == 0:
            self.cut_after, self.cuts = None, self.cuts + 1
            return False
        self.cut_after = self.cut_after and self.cut_after - 1
        return True


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            for end in (target, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._carry, args=(target, self.request), daemon=True)
            back.start()
            self._carry(self.request, target)
            back.join()

    def _carry(self, source, target):
        relay, pieces = self.server, queue.SimpleQueue()

        def receive():
            with suppress(OSError):
                while piece := source.recv(1 << 16):
                    pieces.put((time.monotonic() + relay.delay, piece))
            pieces.put((0, b""))

        threading.Thread(target=receive, daemon=True).start()
        with suppress(OSError):
            while True:
                due, piece = pieces.get()
                time.sleep(max(0, due - time.monotonic()))
                while relay.is_silent:
                    time.sleep(0.01)
                if not piece or not relay.lets_pass():
                    break
                target.sendall(piece)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
