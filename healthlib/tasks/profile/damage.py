"""Compare a table's past with what it was, and keep the findings of its damage up to date."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

from healthlib.checks.arrival import ageing
from healthlib.checks.arrival.ageing import Days
from healthlib.checks.arrival.revisions import beyond_habit
from healthlib.checks.whole_table import inventory as whole
from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS, damage_of, finding_of
from healthlib.checks.whole_table.rewrites import rewrites
from healthlib.checks.whole_table.size import TABLE_LOSS
from healthlib.model.days import runs
from healthlib.model.findings import Ending, Finding
from healthlib.model.profiles import DayProfile
from healthlib.model.series import SeriesKey
from healthlib.model.tables import AFRESH, Damage, Inventory, TableCounts
from healthlib.tasks.profile.jobs import Job
from healthlib.tasks.profile.versions import TICK


@dataclass(frozen=True)
class Review:
    """One run's look at the past. `old` has the stored days, and `settling` the age at which each column settles."""

    job: Job
    old: Days
    settling: Mapping[str, int]

    def recount(self, counts: TableCounts, measured: Sequence[DayProfile]) -> whole.Recount:
        """A day that was just measured has been counted too, whatever else the source can tell."""
        job, rows = self.job, {profile.day: profile.row_count for profile in measured}
        seen = replace(
            counts,
            rows={day: count for day, count in (counts.rows | rows).items() if count},
            covered=(*counts.covered, *runs(rows, job.table.step)),
        )
        changing = {day for day, was in self.old.items() if day > job.due or self._was_young(was, None)}
        changing |= {new.day for new in measured if new.day in self.old and _lost_its_repeats(self.old[new.day], new)}
        lost = {part.day: int(part.expected or 0) for part in self._own if part.metric == LOST_ROWS and part.spoils_day}
        return whole.recount(self._inventory, lost, seen, job.latest, changing, job.now)

    def findings(self, recount: whole.Recount, again: Sequence[DayProfile], altered: Collection[date]) -> list[Finding]:
        """Those of damage that are new, have changed or have ended. `again` are the days that were measured again."""
        lost = {days.first for part in recount.damage for days in part.days}
        good = {day: self._as_it_was(was) for day, was in self.old.items()}
        comparable = [new for new in again if new.day not in lost and self._is_comparable(new, good, altered)]
        rewritten = self._rewritten(good, comparable)
        mended = self._mended(recount.inventory, good, comparable)
        # What was rewritten under other settings can only be seen to change again, which is no new damage.
        rewritten = [part for part in rewritten if not any(part.column == damage.column for damage in mended)]
        looked_at = {*recount.expired, *(profile.day for profile in again)}
        judged = [part for part in self._own if part.metric in (LOST_ROWS, UNDATED_ROWS) or part.day in looked_at]
        mended_keys = {key for damage in mended for key in damage.keys}
        return [
            *self._synced([*recount.damage, *rewritten], judged),
            *(part.ended(Ending.RECOVERED, self.job.now) for part in self._inherited if part.key in mended_keys),
            *(part.ended(Ending.LABELLED, self.job.now) for part in self._accepted),
            *(part.ended(Ending.UNWATCHED, self.job.now) for part in self._forgotten),
        ]

    @cached_property
    def _inventory(self) -> Inventory:
        """As it was last seen, and right where a label has said so since."""
        job = self.job
        inventory = job.inventory or Inventory(job.table.name, job.table.definition, job.latest, job.table.step)
        for damage in job.alert_state.summed(self._accepted):
            inventory = whole.accept(inventory, damage)
        return inventory

    @cached_property
    def _accepted(self) -> list[Finding]:
        return [part for part in self.job.alert_state.damage_parts if part.key in self.job.alert_state.accepted_parts]

    @cached_property
    def _unaccepted(self) -> list[Finding]:
        state = self.job.alert_state
        return [part for part in state.damage_parts if part.key not in state.accepted_parts]

    @cached_property
    def _own(self) -> list[Finding]:
        return [part for part in self._unaccepted if part.definition == self.job.table.definition]

    @cached_property
    def _inherited(self) -> list[Finding]:
        """From before an edit to the settings, which repairs nothing."""
        return [part for part in self._unaccepted if part.definition != self.job.table.definition]

    @property
    def _forgotten(self) -> list[Finding]:
        findings = self.job.alert_state.findings if self.job.state.scope == AFRESH else ()
        return [finding for finding in findings if finding.is_damage and not finding.ended_at]

    @cached_property
    def _good_versions(self) -> dict[date, datetime]:
        return {part.day: part.good_version for part in self._own if part.good_version}

    def _as_it_was(self, stored: DayProfile) -> DayProfile:
        """Before any damage."""
        return stored.as_of(self._good_versions[stored.day]) if stored.day in self._good_versions else stored

    def _is_comparable(self, new: DayProfile, good: Days, altered: Collection[date]) -> bool:
        if new.day not in good or self.job.state.scope == AFRESH:
            return False
        is_settled = new.day in altered and new.day < self.job.due
        # A day that the source has dropped keeps its figures, which are of other rows than it has had since.
        was_dropped = 2 * self._inventory.rows.get(new.day, 0) < self.old[new.day].row_count
        is_alike = new.scope == good[new.day].scope and not was_dropped
        return new.day in self.job.damaged_days or (is_settled and is_alike)

    def _rewritten(self, good: Days, comparable: Sequence[DayProfile]) -> list[Damage]:
        if not comparable:
            return []
        job, bad = self.job, set(self.job.bad_days).difference(self.job.damaged_days)
        parts = rewrites(
            job.table, list(good.values()), comparable, bad, lambda day, column: self._was_young(good[day], column)
        )
        return beyond_habit(parts, job.alert_state.accepted_damage, job.due, job.table.step)

    def _mended(self, inventory: Inventory, good: Days, comparable: Sequence[DayProfile]) -> list[Damage]:
        """Of the inherited damage."""
        if not self._inherited:
            return []
        moved = ageing.moved(self.job.table, [good[new.day] for new in comparable], comparable)
        return [
            damage
            for damage in self.job.alert_state.summed(self._inherited)
            if whole.is_back(damage, self._inventory, inventory)
            or any((damage.column or "") in moved.get(day, ()) for days in damage.days for day in days)
        ]

    def _synced(self, found: Iterable[Damage], judged: Sequence[Finding]) -> Iterator[Finding]:
        """What has to be stored, so that of the `judged` findings just those stand that were `found` again."""
        job = self.job
        standing = {_place(damage_of(finding, job.table.step)): finding for finding in judged}
        noticed = {damage.series_key: damage.noticed for damage in job.alert_state.summed(self._unaccepted)}
        for part in found:
            if not (was := standing.pop(_place(part), None)):
                versions = tuple((days.first, self._good_version(days.first)) for days in part.days)
                part = replace(part, noticed=noticed.get(part.series_key, job.due), good_versions=versions)
                yield finding_of(part, job.table.name, job.table.definition, job.now)
            elif (was.expected, was.value) != (part.before, part.after):
                yield replace(was, expected=part.before, value=part.after)
        yield from (finding.ended(Ending.RECOVERED, job.now) for finding in standing.values())

    def _good_version(self, day: date) -> datetime:
        stored = self.old.get(day)
        return self._good_versions.get(day) or (stored.since if stored else self.job.now - TICK)

    def _was_young(self, was: DayProfile, column: str | None) -> bool:
        return self.job.table.age(was.day, was.measured_at) < self.settling.get(column or "", 0)


def _place(part: Damage) -> tuple[SeriesKey, date | None]:
    return part.series_key, part.days[0].first if part.days else None


def _lost_its_repeats(old: DayProfile, new: DayProfile) -> bool:
    """And no other rows."""
    had, has = (profile.metrics.get("repeated_rows", 0) for profile in (old, new))
    is_cleaner = has * old.row_count < had * new.row_count / 2
    return is_cleaner and new.row_count - has >= (1 - TABLE_LOSS) * (old.row_count - had)
