"""What `add` has done, in words, for the command and the page."""

from healthlib import phrases
from healthlib.tasks import coverage
from healthlib.tasks.add import calendars
from healthlib.tasks.add.adding import Added, AddReport
from healthlib.tasks.profile.wording import remarks

SHOWN_DAYS = 5
SHOWN_NAMES = 10
TOLD_IN_FULL = 4  # tables. More get a line each


def is_brief(report: AddReport) -> bool:
    return report.is_project or len(report.added) > TOLD_IN_FULL


def first_look(added: Added) -> list[str]:
    """What the checks make of the table."""
    replay, period, step, lines = added.replay, added.table.period, added.table.step, []
    judged = phrases.plural(replay.judged_days, period)
    if days := replay.alert_days:
        lines.append(f"The checks would have fired on {len(days)} of the last {judged}:")
        leads = {finding.day: finding for finding in reversed(replay.findings)}
        worst = sorted(days, key=lambda day: (leads[day].severity, day))[-SHOWN_DAYS:]
        lines += [f"  {step.heading(day)}  {leads[day].message}" for day in sorted(worst)]
        if len(days) > len(worst):
            lines.append(f"  and {phrases.plural(len(days) - len(worst), f'more {period}')}")
    else:
        lines.append(f"No check would have fired on the last {judged}.")
    if replay.settled:
        lines.append("These changes lasted, and are taken as normal. Check that they were intended:")
        lines += [f"  since {step.title(each.day)}  {each.message}" for each in replay.settled]
    return [*lines, f"Now: {added.summary.health}. {added.summary.reason}"]


def in_brief(added: Added) -> list[str]:
    """How it is watched, in a line; and then only what needs a look."""
    table, days = added.table, added.replay.alert_days
    facts = [f"each {table.period} by {table.time_column}" if table.time_column else "whole, once a day"]
    facts += [f"key {', '.join(table.key)}"] * bool(table.key) + [f"ended {table.until}"] * bool(table.until)
    if table.versions:
        facts.append(f"versions of {', '.join(table.versions.of)}")
    facts += [f"would have fired on {phrases.plural(len(days), table.period)}"] * bool(days)
    return [
        "; ".join(facts),
        *[added.summary.reason] * bool(added.summary.lead),
        *(reason for reason in added.reasons if "meta.healthlib" in reason or reason.startswith(calendars.HEADING)),
        *remarks(added.profiled.state),
        *(f"Taken as normal since {table.step.title(each.day)}: {each.message}" for each in added.replay.settled),
    ]


def problems(report: AddReport) -> list[str]:
    outcome = "cannot be read, and is tried again on each run" if report.is_project else "was not added"
    failed = [f"{name} {outcome}: {why}" for name, why in report.failed.items()]
    return failed + [f"{added.table.name}: {error}" for added in report.added for error in added.profiled.errors]


def of_the_rest(report: AddReport) -> list[str]:
    """The tables of a dbt project that are not watched, by their reason."""
    reasons: dict[str | None, list[str]] = {}
    for table in coverage.of_dbt(report.config):
        reasons.setdefault(table.why, []).append(table.table)
    nodes = report.config.manifest.nodes.values() if report.config.manifest else ()
    if ephemeral := [node.name for node in nodes if not node.relation]:
        reasons["An ephemeral model has no table."] = ephemeral
    return [f"Left out {phrases.first_few(names, SHOWN_NAMES)}. {why}" for why, names in reasons.items()]


def of_tests(report: AddReport) -> list[str]:
    """What became of a dbt project's tests."""
    left = [f"  {added.table.name}: {why}" for added in report.added for why in left_out(added)]
    lines, dbt = [], report.config.settings.dbt
    if count := sum(
        len({rule.key for rule in added.table.dbt_rules if rule.row_rule}) - len(added.profiled.unmeasured_tests)
        for added in report.added
    ):
        told = (
            ""
            if dbt and dbt.tests == "notify"
            else ' They send no message, unless you set tests = "notify" under [dbt].'
        )
        lines.append(f"Took {phrases.plural(count, 'dbt test')} as rules, to be shown and backtested.{told}")
    return [*lines, "Could not take from dbt:", *left] if left else lines


def left_out(added: Added) -> list[str]:
    return [*added.table.left_out, *added.profiled.unmeasured_tests]
