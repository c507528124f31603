"""Start Streamlit on the pages, for `dashboard` and `demo`."""

import errno
import os
import socket
from importlib import import_module
from pathlib import Path

from healthlib.bundle import ROOT
from healthlib.cli.output import warn
from healthlib.errors import ConfigError
from healthlib.privacy import dashboard_token

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(8501, 8601)


def serve(config_path: str | Path | None, port: int | None = None, address: str | None = None) -> None:
    """Serve the pages in this process. With no config, they offer to make one."""
    from healthlib.config import reading

    path, host = reading.config_path(config_path), address or LOOPBACK
    if path.exists():
        reading.load(path)  # a mistake is easier to see here than in a browser
    port = _free_port(host, port)
    is_open = host in ("0.0.0.0", "::")
    name = "localhost" if is_open else f"[{host}]" if ":" in host else host
    options = {
        "server.address": host,
        "server.port": port,
        "browser.serverAddress": name,
        "browser.gatherUsageStats": "false",
        "logger.hideWelcomeMessage": "true",
    }
    os.environ[reading.CONFIG_VARIABLE] = str(path)

    from streamlit import cli_util, net_util
    from streamlit.web import cli

    # Streamlit has no setting against this: to vet a request from another site, it asks a third party for its own IP.
    setattr(net_util, "get_external_ip", lambda: None)  # noqa: B010
    open_browser = cli_util.open_browser  # nor for the address that it opens
    setattr(cli_util, "open_browser", lambda address: open_browser(dashboard_token.link(address)))  # noqa: B010
    import_module("healthlib.api.project")  # pandas and Altair load now, and not while the first visitor waits
    address = f"http://{name}:{port}"
    # On every interface no request is local, so the token opens nothing, and need not be in a container's log.
    warn(f"The dashboard is at {address if is_open else dashboard_token.link(address)}  (Ctrl+C stops it)")
    flags = [f"--{option}={value}" for option, value in options.items()]
    cli.main(["run", str(ROOT / "app.py"), *flags], prog_name="streamlit", standalone_mode=False)


def _free_port(host: str, wanted: int | None) -> int:
    for port in [wanted] if wanted else USUAL_PORTS:
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except (OSError, TypeError) as error:  # a name that cannot be encoded is a TypeError
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                raise ConfigError(
                    f"Cannot listen on {host}, port {port}: {error}. Check --address and --port."
                ) from None
        else:
            return port
    raise ConfigError(f"Port {port} is in use. Stop the program that has it, or choose another with --port.")
