"""Check an installed healthlib: build the demo in the folder given, serve it, and run every page."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

from streamlit.testing.v1 import AppTest

from healthlib.bundle import ROOT

assert "site-packages" in ROOT.parts, f"{ROOT} is a checkout"
command = Path(sys.executable).with_name("healthlib")
subprocess.run([command, "demo", "--dir", sys.argv[1], "--no-serve"], check=True, stdout=subprocess.DEVNULL)
os.environ["HEALTHLIB_CONFIG"] = str(Path(sys.argv[1], "healthlib.toml").absolute())

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
server = subprocess.Popen([command, "dashboard", "--port", str(port)], env=os.environ | {"BROWSER": "true"})
try:
    for _ in range(120):
        try:
            urlopen(f"http://127.0.0.1:{port}/_stcore/health", timeout=5).close()
            break
        except OSError:
            time.sleep(0.5)
    else:
        sys.exit("The dashboard did not start.")
finally:
    server.terminate()
    server.wait()

from streamlit import config  # noqa: E402

config.set_option("server.address", "127.0.0.1")
pages = [ROOT / "app.py", *sorted((ROOT / "pages").glob("*.py"))]
assert len(pages) > 5, pages
for page in pages:
    shown = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
    shown = (shown if page.name == "app.py" else shown.switch_page(f"pages/{page.name}")).run()
    assert not shown.exception, (page.name, shown.exception)
    assert shown.main.children, page.name
print(f"Installed {sys.argv[1]}: the demo builds, the server starts, and {len(pages)} pages run.")
