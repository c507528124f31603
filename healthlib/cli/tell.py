"""`alert`."""

from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.measure import remarks
from healthlib.cli.options import ConfigFile, Json, Now, Tables
from healthlib.cli.output import progress, say, say_json, warn
from healthlib.errors import ConfigError, HealthlibError

if TYPE_CHECKING:
    from healthlib.monitor.alerting import AlertReport

SHOWN_FINDINGS = 8

app = typer.Typer()


@app.command()
def alert(
    config: ConfigFile = None,
    tables: Tables = None,
    now: Now = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the messages; send none, change no incident.")
    ] = False,
    test: Annotated[bool, typer.Option("--test", help="Send a test message to each webhook, and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Profile what is due, judge it, and tell Slack.

    Exits 0 when all is healthy, 1 while a finding is open, and 2 when the monitor could not do its job.

    Example: healthlib alert --dry-run
    """
    from healthlib.config import load
    from healthlib.monitor import alerting
    from healthlib.monitor.context import Monitor
    from healthlib.notify.slack import url_in

    if test:
        variables = alerting.send_test(load(config), tables)
        return (
            say_json({"tested": variables}) if as_json else say(f"Slack accepted a test on ${', $'.join(variables)}.")
        )
    loaded = None
    try:
        loaded = load(config)
        with progress() as report_progress:
            report = alerting.alert(Monitor.open(loaded, now), tables, dry_run, report_progress)
    except HealthlibError as error:
        mistyped = loaded and loaded.tables and isinstance(error, ConfigError)  # an argument, so someone is watching
        if not dry_run and not mistyped and alerting.tell_of_failure(error, loaded):
            warn("Slack was told of this failure:")
        raise
    if as_json:
        say_json(_as_json(report))
    else:
        _print(report, dry_run)
    for line in [
        *(f"{each.table}: {remark}" for each in report.profiled for remark in remarks(each)),
        *report.problems,
    ]:
        warn(line)
    variable = loaded.settings.slack.webhook_env
    if not dry_run and not url_in(variable) and (report.sending.unaddressed or not report.sending.sent):
        (warn if as_json else say)(f"No Slack webhook is set, so nothing was sent. Put its URL in ${variable}.")
    raise typer.Exit(report.exit_code)


def _print(report: "AlertReport", dry_run: bool) -> None:
    from healthlib.checks.ranking import distinct

    for summary in report.judged.summaries:
        found = distinct(
            each for each in (*report.judged.errors, *report.judged.findings) if each.table == summary.table
        )
        heading = f"{summary.health.upper():9} {summary.table}, {summary.judged_day}"
        say(heading if summary.lead else f"{heading}: {summary.reason}")
        for each in found[:SHOWN_FINDINGS]:
            is_quiet = each.day >= summary.judged_day and each not in report.judged.loud
            tags = [str(each.day)] * (each.day != summary.judged_day) + [
                "warning" if each.warn_only else "muted"
            ] * is_quiet
            say(f"{'':9} - {each.message}" + (f" [{', '.join(tags)}]" if tags else ""))
        if len(found) > SHOWN_FINDINGS:
            say(f"{'':9}   and {len(found) - SHOWN_FINDINGS} more")
    if dry_run:
        say(f"\nA dry run: {phrases.plural(len(report.messages), 'message')} would be sent.")
        for message in report.messages:
            say(f"\nTo ${message.webhook_env}:\n{indent(message.preview, '  ')}")
    elif report.sending.sent:
        say(f"Sent {phrases.plural(len(report.sending.sent), 'message')} to Slack.")
    elif report.judged.loud and not (report.sending.failed or report.sending.unaddressed):
        say("Slack has heard of this already.")


def _as_json(report: "AlertReport") -> dict[str, object]:
    sent = {message.key for message in report.sending.sent}
    messages = {message.key: message for message in (*report.sending.sent, *report.sending.failed, *report.messages)}
    return {
        "findings": report.judged.findings,
        "errors": report.judged.errors,
        "tables": [
            {"table": each.table, "day": each.judged_day, "status": each.health, "reason": each.reason}
            for each in report.judged.summaries
        ],
        "messages": [
            {"news": each.news, "tables": list(each.incidents), "text": each.preview, "sent": key in sent}
            for key, each in messages.items()
        ],
        "problems": report.problems,
        "exit_code": report.exit_code,
    }
