"""Run the BigQuery emulator on two loopback ports, until standard input closes. It runs in .venv-emulator."""

import os
import sys
import threading

os.environ |= {"BQEMU_ENABLE_FORMAT_EXTENSIONS": "false", "BQEMU_TRACING_ENABLED": "false", "OTEL_SDK_DISABLED": "true"}

from bqemulator.cli import main
from bqemulator.storage.engine import DuckDBEngine


def leave_with_parent():
    sys.stdin.read()
    os._exit(0)


DuckDBEngine._load_spatial = lambda self: None  # it would download an extension
threading.Thread(target=leave_with_parent, daemon=True).start()
rest, grpc = sys.argv[1:]
main(f"start --ephemeral --rest-host 127.0.0.1 --rest-port {rest} --grpc-host 127.0.0.1 --grpc-port {grpc}".split())
