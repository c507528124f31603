"""`healthlib alert`."""

from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    Json,
    Now,
    Tables,
)
from healthlib.cli.output import progress, say, say_json, warn
from healthlib.errors import HealthlibError
from healthlib.tasks.profile.wording import remarks

if TYPE_CHECKING:
    from healthlib.tasks.alert.alerting import AlertReport
    from healthlib.tasks.context import Monitor

SHOWN_FINDINGS = 8


def alert(
    config: ConfigFile = None,
    tables: Tables = None,
    now: Now = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the messages; send and store nothing.")] = False,
    test: Annotated[bool, typer.Option("--test", help="Send a test message to each channel, and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Profile what is due, judge it, and tell Slack or other channels.

    Exits 0 when all is healthy, 1 while a finding is open, and 2 when the monitor could not do its job.

    Example: healthlib alert --dry-run
    """
    from healthlib.config import config_path, load
    from healthlib.notify.channels import titles
    from healthlib.notify.routing import is_set_up
    from healthlib.tasks.alert import alerting
    from healthlib.tasks.context import Monitor

    if test:
        took, problems = alerting.send_test(load(config), tables)
        if as_json:
            say_json({"tested": [each.name for each in took], "problems": problems})
        elif took:
            say(f"{titles(took)} accepted a test on ${', $'.join(each.name for each in took)}.")
        for problem in problems:
            warn(f"Error: {problem}")
        raise typer.Exit(alerting.FAILURE if problems else 0)
    loaded = None
    try:
        loaded = load(config)
        with progress() as report_progress:
            monitor = Monitor.open(loaded, now)
            report = alerting.alert(monitor, tables, dry_run, report_progress)
    except HealthlibError as error:
        if not dry_run and (took := alerting.tell_of_failure(error, loaded, config_path(config))):
            warn(f"This failure was sent to {titles(took)}:")
        raise
    if as_json:
        say_json(_as_json(report, monitor))
    else:
        _print(report, dry_run, is_set_up(loaded))
    for line in [
        *(f"{each.table}: {remark}" for each in report.profiled for remark in remarks(each.state)),
        *report.problems,
    ]:
        warn(line)
    for line in alerting.warnings(report, monitor, dry_run):
        (warn if as_json else say)(line)
    raise typer.Exit(report.exit_code)


def _print(report: "AlertReport", dry_run: bool, is_set_up: bool) -> None:
    from healthlib.checks.ranking import distinct
    from healthlib.notify.channels import titles

    for summary in report.judged.summaries:
        found = distinct(
            each for each in (*report.judged.errors, *report.judged.findings) if each.table == summary.table
        )
        heading = f"{summary.health.upper():9} {summary.table}, {summary.judged_day}"
        say(heading if summary.lead else f"{heading}: {summary.reason}")
        for each in found[:SHOWN_FINDINGS]:
            is_quiet = each.day >= summary.judged_day and each not in report.judged.notifying
            tags = [str(each.day)] * (each.day != summary.judged_day) + [
                "warning" if each.warn_only else "muted"
            ] * is_quiet
            say(f"{'':9} - {each.message}" + (f" [{', '.join(tags)}]" if tags else ""))
        if len(found) > SHOWN_FINDINGS:
            say(f"{'':9}   and {len(found) - SHOWN_FINDINGS} more")
        for notice in summary.notices:
            say(f"{'':9} Notice: {notice}")
    if dry_run:
        say(f"\nA dry run: {phrases.plural(len(report.messages), 'message')} would be sent.")
        for message in report.messages:
            say(f"\nTo ${message.channel.name}:\n{indent(message.draft.preview, '  ')}")
    elif report.sending.sent:
        sent = report.sending.sent
        say(f"Sent {phrases.plural(len(sent), 'message')} to {titles(each.channel for each in sent)}.")
    elif report.judged.notifying and is_set_up and not report.problems:
        say("This was already sent.")


def _as_json(report: "AlertReport", monitor: "Monitor") -> dict[str, object]:
    from healthlib.tasks.rows.statements import with_sql

    findings, problems = with_sql(monitor, report.judged.findings)
    for problem in problems:
        warn(problem)
    return {
        "findings": findings,
        "errors": report.judged.errors,
        "tables": report.table_rows,
        "messages": report.message_rows,
        "notices": [
            {"table": each.table, "message": text} for each in report.judged.summaries for text in each.notices
        ],
        "no_history": report.judged.first_runs,
        "problems": report.problems,
        "exit_code": report.exit_code,
    }
