"""The list of commands, and --verbose."""

import json
import logging
import re
import subprocess
import sys

import pytest

from healthlib.bundle import ROOT
from healthlib.cli import COMMANDS
from tests.support.project import morning_after, orders

LOG_LINE = re.compile(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} (.*)", re.MULTILINE)


def test_every_file_is_a_command():
    files = {path.stem for path in (ROOT / "healthlib" / "cli" / "commands").glob("[a-z]*.py")}
    assert files == {re.sub("[ -]", "_", name) for name in COMMANDS}


def test_help_keeps_the_order_and_loads_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "healthlib", "--help"], cwd=ROOT, capture_output=True, text=True
    )
    listed = re.findall(r"^  (\S+)", shown.stdout.partition("Commands:")[2], re.MULTILINE)
    assert listed == list(dict.fromkeys(name.split()[0] for name in COMMANDS))
    loaded = {line.split()[-1] for line in shown.stderr.splitlines()}
    assert loaded & {"typer", "pandas", "numpy", "duckdb", "pydantic", "streamlit", "requests"} == {"typer"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_verbose(project, command):
    assert "--verbose" in project.run(*command.split(), "--help").out


@pytest.fixture
def broken(project):
    """A table whose last day has a key twice, and whose cells are easy to find in a log."""
    frame = orders([60] * 20)
    frame["channel"] = "cell-" + frame["channel"]
    frame.loc[len(frame) - 30 :, ["id", "channel"]] = [987654321, "cell-new"]
    project.watch(frame, 'key = "id"')
    return project


def test_the_scheduled_command_logs_beside_clean_json_with_no_secret_or_cell(broken, webhook):
    webhook.answers = [(500, {}, "busy")]
    options = ["--config", broken.path, "--now", morning_after(19), "--json", "--verbose"]
    done = subprocess.run([sys.executable, "-m", "healthlib.alert", *options], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == json.loads(done.stdout)["exit_code"] == 1
    assert "cell-" in done.stdout  # so the run did handle cells
    assert any(line.startswith("Sent to SLACK_WEBHOOK_URL") for line in LOG_LINE.findall(done.stderr))
    assert [each for each in ("s3cr3t", "/services/", "cell-", "987654321", "@example") if each in done.stderr] == []


def test_logging_ends_with_the_command(broken, webhook):
    webhook.otherwise = (404, {}, "no_service")
    failed = broken.alert(19, "-v")
    assert any(line.startswith("Not sent") for line in LOG_LINE.findall(failed.err))
    assert "s3cr3t" not in failed.text
    assert LOG_LINE.findall(broken.alert(19).text) == []
    assert logging.getLogger("healthlib").level == logging.NOTSET


def test_config_check_keeps_its_json_keys(broken):
    remarks = broken.run("config", "check", "--json").json["remarks"]
    assert {tuple(each) for each in remarks} == {("level", "subject", "message")}
    assert "orders" in [each["subject"] for each in remarks]
