"""The container's files, read and run with no container engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from urllib.request import urlopen

import pytest
import yaml
from tenacity import Retrying, stop_after_delay, wait_fixed

from healthlib.bundle import ROOT
from tests.support.servers import free_port

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def last(instruction):
    return re.findall(rf"^{instruction} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def test_the_image_gets_what_the_wheel_needs_and_nothing_else():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel, script = settings["tool"]["hatch"]["build"]["targets"]["wheel"], SERVICES["job"]["command"][1]
    needed = {*wheel["packages"], *wheel["force-include"], settings["project"]["readme"], script.removeprefix("/src/")}
    needed |= {"LICENSE", "pyproject.toml", "requirements.txt"}
    assert (rules[0], {rule[1:] for rule in rules if rule.startswith("!")}) == ("*", needed)
    assert [path for path in needed if not (ROOT / path).exists()] == []
    assert last("ARG").removeprefix("EXTRAS=") in settings["project"]["optional-dependencies"]


def test_the_services_share_a_volume_are_not_root_and_are_closed_to_other_machines():
    assert int(last("USER")) > 0
    assert SERVICES["history"]["user"] == "postgres"
    for service in (SERVICES["dashboard"], SERVICES["job"]):
        assert (service["volumes"], service["env_file"]) == ([f"project:{last('WORKDIR')}"], ".env")
        assert "user" not in service
    port = json.loads(last("CMD"))[-1]
    assert [each for service in SERVICES.values() for each in service.get("ports", ())] == [f"127.0.0.1:{port}:{port}"]


def test_both_services_reach_the_history_as_its_server_is_set_up():
    server = SERVICES["history"]["environment"]
    login = f"{server['POSTGRES_USER']}:{server['POSTGRES_PASSWORD']}"
    for service in (SERVICES["dashboard"], SERVICES["job"]):
        assert service["environment"]["HISTORY_DSN"] == f"postgresql://{login}@history/{server['POSTGRES_DB']}"
        assert "history" in service["depends_on"]


def test_the_dashboard_starts_with_its_command(tmp_path):
    port = free_port()
    words = [{"0.0.0.0": "127.0.0.1", "8501": str(port)}.get(each, each) for each in json.loads(last("CMD"))]
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | dict(each.split("=") for each in shlex.split(last("ENV")))
    with subprocess.Popen([sys.executable, "-m", *words], cwd=tmp_path, env=variables) as server:
        try:
            for attempt in Retrying(wait=wait_fixed(0.2), stop=stop_after_delay(90), reraise=True):
                assert server.poll() is None
                with attempt, urlopen(f"http://127.0.0.1:{port}/_stcore/health", timeout=5) as answer:
                    assert answer.read() == b"ok"
        finally:
            server.terminate()


def schedule(folder, times, **variables):
    """Run the job's script, which wakes at each of the times. Returns its exit code and the commands that it ran."""
    (folder / "times").write_text("\n".join(times) + "\n")
    programs = {
        "healthlib": 'echo "$(head -1 times) $*" >> calls; exit 2',
        "date": f'exec {shutil.which("date")} -d "$(head -1 times)" "$@"',
        "sleep": 'echo "$1" >> pauses; sed -i 1d times; [ -s times ] || { kill $PPID; exec tail -f /dev/null; }',
    }
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    (folder / "calls").write_text("")
    variables = SERVICES["job"]["environment"] | {"PATH": f"{folder}:{os.environ['PATH']}"} | variables
    done = subprocess.run(["sh", ROOT / "deploy/schedule.sh"], cwd=folder, env=variables, timeout=30)
    return done.returncode, (folder / "calls").read_text().splitlines()


TIMES = ["2026-03-02 07:40", "2026-03-02 08:00", "2026-03-02 09:00", "2026-03-03 08:00", "2026-03-10 09:00"]


@pytest.mark.skipif(sys.platform != "linux", reason="the image's date and sed are GNU's")
@pytest.mark.parametrize(("every", "days", "due"), [("weekly", 7, [1, 4]), ("daily", 1, [1, 3, 4]), ("never", 0, [])])
def test_the_job_alerts_each_hour_whatever_fails_and_digests_once_in_a_period(tmp_path, every, days, due):
    code, calls = schedule(tmp_path, TIMES, DIGEST=every)
    assert (code, [each for each in calls if "alert" in each]) == (0, [f"{each} alert" for each in TIMES])
    assert [each for each in calls if "digest" in each] == [f"{TIMES[each]} digest --days {days}" for each in due]
    assert (tmp_path / "pauses").read_text().split()[:2] == ["1200", "3600"]
    assert schedule(tmp_path, TIMES[-1:], DIGEST=every) == (0, [f"{TIMES[-1]} alert"])  # after a restart


@pytest.mark.parametrize("setting", [{"DIGEST": "monthly"}, {"DIGEST_HOUR": "24"}])
def test_the_job_refuses_a_schedule_that_it_cannot_keep(tmp_path, setting):
    assert schedule(tmp_path, TIMES, **setting) == (2, [])
