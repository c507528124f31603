"""Which findings on old days a change to those days has brought. No I/O and no clock.

A run may be the first to judge an old day, only because a few of its rows changed. What it finds there may have been so
all along, so the day is also judged as the last run knew it.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.incidents.news import WORSE_BY
from healthlib.model.constants import CLEAR_SEVERITY
from healthlib.model.incidents import Checkpoint
from healthlib.model.verdicts import Status, Verdict


def newly_harmed(findings: Sequence[Verdict], inputs: CheckInputs, checkpoint: Checkpoint) -> list[Verdict]:
    """Of findings on days that have changed since the checkpoint, the clear harm that they did not have before."""
    harm = [finding for finding in findings if _is_clear_harm(finding)]
    if not harm or not checkpoint.judged_at:
        return []
    before = evaluate(_as_of(inputs, checkpoint.judged_at))
    return [finding for finding in harm if _is_new(finding, before, checkpoint)]


def _is_clear_harm(finding: Verdict) -> bool:
    """A few erased rows can tip an old day just over the edge of its range."""
    return finding.harm and (not finding.kind.has_learnt_range or finding.severity >= CLEAR_SEVERITY)


def _as_of(inputs: CheckInputs, moment: datetime) -> CheckInputs:
    profiles = [profile.as_of(moment) for profile in inputs.panel.profiles if profile]
    readings = [reading for reading in inputs.readings if reading.at <= moment]
    return replace(inputs, panel=Panel(inputs.table, profiles, inputs.panel.days), readings=readings)


def _is_new(finding: Verdict, before: Evaluation, checkpoint: Checkpoint) -> bool:
    verdicts = [result.verdict(finding.day) for result in before.results_of(finding.series_key)]
    severities = [verdict.severity for verdict in verdicts if verdict and verdict.status is Status.ALERT]
    if severities:
        return finding.severity >= WORSE_BY * max(severities)
    # An earlier version keeps no segments, pairs or hours to judge. A watched day was judged whole in its time.
    return finding.day >= checkpoint.since or any(verdict and verdict.status is Status.OK for verdict in verdicts)
