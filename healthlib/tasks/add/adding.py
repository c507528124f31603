"""Start watching tables: work out their settings, backfill them, and only then write the config."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from healthlib import phrases
from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.config import EVERY, Config, Table, config_path, fold, parse
from healthlib.config.dbt.manifest import is_manifest
from healthlib.config.defaults import EMPTY
from healthlib.config.editing import Edit, propose, set_keys
from healthlib.config.reading import read_text
from healthlib.errors import ConfigError, HealthlibError, SourceDownError, SourceError, nearest
from healthlib.incidents import starting
from healthlib.incidents.state import FACTS, state_of
from healthlib.incidents.transitions import advance
from healthlib.model.days import DAILY, DAY, Period
from healthlib.model.records import Record
from healthlib.model.tables import KeptShape, TableState
from healthlib.profiling.targets import narrow
from healthlib.progress import Progress, counted
from healthlib.sources import connect
from healthlib.sources.base import find_column
from healthlib.sources.budget import Budget
from healthlib.tasks import judging, status, summaries
from healthlib.tasks.add import calendars, grain, shapes, versions
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.add.dbt import dbt_edit
from healthlib.tasks.add.places import Place, locate, plain_name, unused, with_password
from healthlib.tasks.add.survey import Extent, Survey
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring, pricing
from healthlib.tasks.profile.jobs import afresh

GIVEN = "the address that was given"

Keys = dict[str, Any]  # of one `[tables.NAME]`; None is left out


@dataclass(frozen=True)
class Added:
    table: Table
    reasons: list[str]  # a sentence on each setting that was worked out
    profiled: measuring.Profiled
    replay: judging.Replay
    summary: summaries.Summary


@dataclass(frozen=True)
class AddReport:
    config: Config
    added: list[Added]
    failed: dict[str, str]  # why, for each table of a pattern that was not added
    already: list[str]  # the tables of a pattern that were being watched
    exports: tuple[str, ...]  # the environment variables to put the password in
    is_project: bool = False  # of dbt, whose failed tables are tried again on each run
    month: pricing.Month | None = None  # what the added tables will be billed, where they are


@dataclass
class _Draft:
    """The config as it is being extended."""

    config: Config  # as it is on disk
    place: Place
    now: datetime | str | None
    tables: dict[str, Keys] = field(default_factory=dict)

    def edit(self, tables: Mapping[str, Keys]) -> Edit:
        place = self.place
        source = [set_keys("sources", place.source, place.keys)] if place.source and place.keys else []
        # What was found to be nothing must not be filled in by a default.
        undone = dict.fromkeys(self.config.settings.defaults.model_fields_set.intersection(KeptShape.KEYS), EMPTY)
        changes = [
            set_keys("tables", name, {key: undone.get(key) if x is None else x for key, x in keys.items()})
            for name, keys in tables.items()
        ]
        return propose(self.config.path, self.config.text, *source, *changes)

    def monitor(self, tables: Mapping[str, Keys]) -> Monitor:
        """On the config as it would be, with the password that the saved one will read from the environment."""
        return Monitor.open(with_password(self.edit(tables).config, self.place), self.now)

    def table(self, name: str, keys: Keys) -> Table:
        return self.monitor({name: keys}).config.table(name)


def add(
    where: str,
    choices: Choices | None = None,
    config: str | Path | None = None,
    now: datetime | str | None = None,
    progress: Progress | None = None,
) -> AddReport:
    """Watch a file, a glob, or tables of a database. If none can be added it raises, and the config is unchanged."""
    choices, path = choices or Choices(), config_path(config)
    before = parse(read_text(path) if path.exists() else "", path)
    if is_manifest(Path(where.strip()).expanduser()):
        return _add_project(Path(where.strip()).expanduser(), choices, before, now, progress)
    if choices.source or choices.select:
        raise ConfigError("--source and --select are for a dbt project. Give its target/manifest.json.")
    place = locate(where, before, choices.source_keys)
    try:
        return _add_tables(_Draft(before, place, now), choices, progress)
    except HealthlibError as error:
        if not place.keys:
            raise
        # The source is new, so the config has no section of that name.
        raise type(error)(re.sub(rf"sources\.{re.escape(place.source or '')}(?![\w-])", GIVEN, str(error))) from None


def _add_tables(draft: _Draft, choices: Choices, progress: Progress | None) -> AddReport:
    start = draft.monitor({})
    moment, budget = start.now(), start.budget()
    wanted, already = _name_tables(draft, choices, budget)
    reasons: dict[str, list[str]] = {}
    failed: dict[str, HealthlibError] = {}
    with budget.sharing(keeps_sources=True):  # a file is read once, however often it is looked at
        for name, keys in counted(wanted.items(), len(wanted), "Finding time columns and keys", progress):
            try:
                draft.tables[name], reasons[name] = _work_out(draft, name, keys, choices, budget, moment)
            except SourceDownError:
                raise
            except HealthlibError as error:
                failed[name] = error
        names = list(draft.tables)
        start.history.write(map(afresh, start.history.read([TableState], names).of(TableState)))
        monitor = draft.monitor(draft.tables)
        results = measuring.profile(monitor, names, progress=progress, budget=budget, is_attended=True) if names else []
    failed |= {each.table: SourceError(each.state.error) for each in results if each.state.error}
    if not (kept := {name: keys for name, keys in draft.tables.items() if name not in failed}):
        if len(failed) == 1:
            raise next(iter(failed.values()))
        raise SourceError("\n".join(["No table was added.", *(f"{name}: {why}" for name, why in failed.items())]))
    for name, guess in calendars.guess_all(monitor, list(kept)).items():
        kept[name]["holidays"] = guess.code
        reasons[name].append(guess.reason)
    edit = draft.edit(kept)
    added = _first_look(
        Monitor.open(edit.config, draft.now), [each for each in results if each.table in kept], reasons, progress
    )
    errors, month = {name: str(why) for name, why in failed.items()}, pricing.month(draft.monitor(kept), list(kept))
    return AddReport(edit.save(), added, errors, already, draft.place.exports, month=month)


def _add_project(
    manifest: Path, choices: Choices, before: Config, now: datetime | str | None, progress: Progress | None
) -> AddReport:
    """A model that cannot be read is reported, and stays in the project to be tried on each run."""
    if choices != Choices(source=choices.source, select=choices.select):
        raise ConfigError("A dbt project takes only --source and --select. Set other keys in a model's meta.healthlib.")
    edit = dbt_edit(before, manifest, choices.source, choices.select)
    monitor = Monitor.open(edit.config, now)
    models = {name: table for name, table in edit.config.tables.items() if table.from_dbt}
    measured = {each.table for each in monitor.history.get(TableState) if each.last_day and not each.error}
    already = [name for name in models if name in before.tables and name in measured]
    names = [name for name in models if name not in already]
    monitor.history.write(map(afresh, monitor.history.read([TableState], names).of(TableState)))
    results = measuring.profile(monitor, names, progress=progress, is_attended=True) if names else []
    failed = {each.table: each.state.error for each in results if each.state.error}
    if not already and len(failed) == len(names):
        reasons = [f"{name}: {why}" for why, name in {why: name for name, why in reversed(failed.items())}.items()]
        raise SourceError("\n".join(["No table of the project can be read. Has dbt built it?", *sorted(reasons)[:10]]))
    guesses = _keep_holidays(monitor, [name for name in names if name not in failed])
    shaped = {each.table: list(each.reasons) for each in monitor.history.get(KeptShape)}
    for name, guess in guesses.items():
        shaped[name].append(guess.reason)
    added = _first_look(monitor, [each for each in results if each.table not in failed], shaped, progress)
    month = pricing.month(monitor, [each.table.name for each in added]) if added else None
    return AddReport(edit.save(), added, failed, already, (), is_project=True, month=month)


def _keep_holidays(monitor: Monitor, names: list[str]) -> dict[str, calendars.Guess]:
    """A model's calendar is kept with its shape, so whatever is written in dbt or the config wins, now or later."""
    if not (guesses := calendars.guess_all(monitor, names)):
        return {}
    kept = {shape.table: shape for shape in monitor.history.get(KeptShape)}
    changed = {
        name: replace(kept[name], keys=kept[name].keys | {"holidays": guess.code})
        for name, guess in guesses.items()
        if name in kept and guess.code
    }
    assert monitor.config.with_shapes
    tables = monitor.config.with_shapes(kept | changed).tables
    # An empty value in a model's meta undoes it.
    guesses = {name: guess for name, guess in guesses.items() if name in kept and tables[name].holidays == guess.code}
    monitor.history.write(shape for name, shape in changed.items() if name in guesses)
    monitor.take_shapes()
    return guesses


def _first_look(
    monitor: Monitor, results: list[measuring.Profiled], reasons: Mapping[str, list[str]], progress: Progress | None
) -> list[Added]:
    if not (names := [each.table for each in results]):
        return []
    known, replays, at_hand, now = monitor.history.read(FACTS, names), [], list[summaries.Summary](), monitor.now()
    put, delete, reasons = list[Record](), list[Record](), dict(reasons)
    gathered = judging.gather(monitor, judging.window(monitor, monitor.config.select(names)))
    for inputs in counted(gathered, len(names), "Replaying the past", progress):
        state, name = state_of(known, inputs.table), inputs.table.name
        reasons[name] = [*reasons.get(name, []), *_of_a_mart(inputs)]
        if state.checkpoint:
            replays.append(judging.replay_of(evaluate(inputs)))
            continue
        start = starting.with_a_person(inputs, state, now)
        replays.append(replace(judging.replay_of(start.evaluation), settled=start.listed))
        new, replaced = start.state.changes_from(state)
        put += new
        delete += replaced
        at_hand += filter(None, [_summary_if_known(start, now)])
    monitor.history.write(put, delete)
    shown = status.refresh(monitor, names, progress, at_hand)
    return [
        Added(monitor.config.table(each.table), reasons.get(each.table, []), each, replay, summary)
        for each, replay, summary in zip(results, replays, shown, strict=True)
    ]


def _summary_if_known(start: starting.Start, now: datetime) -> summaries.Summary | None:
    """None where the table must be judged again: what is wrong now is watched from its start, or days are lacking."""
    evaluation, days = start.evaluation, start.evaluation.inputs.days
    strip = summaries.strip_days(evaluation.inputs.table, now)
    if evaluation.current() or strip.first not in days or strip.last != days.last:
        return None
    return summaries.summarise(advance(start.state, evaluation, (), now).seen, evaluation)


def _of_a_mart(inputs: CheckInputs) -> Iterator[str]:
    if (groups := next(filter(None, reversed(inputs.panel.groups)), None)) and groups.sums:
        sums = phrases.shorten(phrases.joined(list(groups.sums)), 120)
        each = f"each of {phrases.plural(len(groups.names), 'group')}"
        yield f"Groups: it has a row for each {phrases.joined(groups.by)}, so {each} is watched in {sums}."


def _name_tables(draft: _Draft, choices: Choices, budget: Budget) -> tuple[dict[str, Keys], list[str]]:
    """The new tables with the keys that need no look at the data, and the names of those already watched."""
    place, known = draft.place, draft.config.tables
    common: Keys = {
        "time_column": choices.time_column,
        "period": None,
        "week_start": None,
        "period_start": None,
        "key": None,
        "versions": None,
        "until": choices.until,
    }
    common |= choices.keys
    if choices.private:  # a table's own list replaces the default one, which must not uncover a column
        common["private"] = list(dict.fromkeys([*draft.config.settings.defaults.private, *choices.private]))
    name = choices.name
    if place.is_workbook:
        common["sheet"] = choices.sheet or choices.table
    elif place.file:
        name = name or choices.table
    addresses = [place.file] if place.file else _matching(draft, choices, budget)
    if name and len(addresses) > 1:
        raise ConfigError(f"--name is for one table, and the pattern matches {len(addresses)}. Leave it out.")
    if name in known:
        raise ConfigError(f"{draft.config.path.name} already has a table '{name}'. Pass another --name.")
    wanted: dict[str, Keys] = {}
    already = []
    for address in addresses:
        if not name and (same := _watched_as(draft, address, common["sheet"], budget)):
            already.append(same)
            continue
        stem = common["sheet"] or _file_name(address) if place.file else address.rpartition(".")[2]
        origin = {"file": address} if place.file else {"source": place.source, "table": address}
        wanted[name or unused(plain_name(stem, "table"), {*known, *wanted})] = origin | common
    if not wanted:
        raise ConfigError(
            f"That is already watched, as {', '.join(already)}. Change its settings in {draft.config.path.name}, "
            "or pass --name to watch it a second time."
        )
    return wanted, already


def _watched_as(draft: _Draft, address: str, sheet: str | None, budget: Budget) -> str | None:
    """`orders`, `Orders` and `public.orders` may be one table, which only the source can tell."""
    known = [each for each in draft.config.tables.values() if each.source == draft.place.source]
    if same := next((each.name for each in known if (each.address, each.sheet) == (address, sheet)), None):
        return same

    def last_part(text: str) -> str:
        return fold(text.rpartition(".")[2].strip('"`'))

    def full_name(text: str) -> str | None:
        probe = draft.table(unused("new", set(draft.config.tables)), {"source": draft.place.source, "table": text})
        with suppress(SourceError), connect(probe, budget) as source:  # measuring it meets the fault again
            return source.describe().full_name
        return None

    alike = [each for each in known if each.source and each.profile and last_part(each.address) == last_part(address)]
    real = full_name(address) if alike else None
    return next((each.name for each in alike if real and full_name(each.address) == real), None)


def _file_name(file: str) -> str:
    """`orders` for orders.csv.gz, orders_2026-*.csv and orders/*.parquet."""
    for part in reversed(PurePosixPath(file).parts):
        stem = re.sub(r"(\.[A-Za-z]\w*)?(\.gz)?$", "", part)
        if stem := re.sub(r"[\W\d_]*[*?].*", "", stem):
            return stem
    return ""


def _matching(draft: _Draft, choices: Choices, budget: Budget) -> list[str]:
    place = draft.place
    if place.table and choices.table:
        raise ConfigError("The address names a table already. Leave out --table.")
    pattern = place.table or choices.table
    prefix = f"{place.container}." if place.container and not (pattern or "").startswith(f"{place.container}.") else ""
    if pattern and not re.search(r"[*?]", pattern):
        return [prefix + pattern]
    probe = unused("new", set(draft.config.tables))
    container = place.container
    if not container and pattern and "." in pattern and not re.search(r"[*?]", pattern.rpartition(".")[0]):
        container = pattern.rpartition(".")[0]
    with connect(draft.table(probe, {"source": place.source}), budget) as source:
        listed = source.list_tables(container)
    if not pattern:
        if len(listed) == 1:
            return listed
        if not listed:
            raise SourceError("It has no tables that can be read. Check the address and the permissions.")
        shown = phrases.shorten(", ".join(listed), 600)
        raise ConfigError(f"It has {len(listed)} tables: {shown}. Pass --table with one, or a pattern such as '*'.")
    last_part = fold(pattern.rpartition(".")[2] if container else pattern).replace("[", "[[]")
    whole_name = "." in last_part
    found = [each for each in listed if fnmatchcase(fold(each if whole_name else each.rpartition(".")[2]), last_part)]
    if not found:
        raise SourceError(f"No table matches '{pattern}'. {nearest(pattern, listed)}")
    return found


def _work_out(
    draft: _Draft, name: str, keys: Keys, choices: Choices, budget: Budget, now: datetime
) -> tuple[Keys, list[str]]:
    with ExitStack() as stack:

        @cache
        def survey_by(column: str | None) -> Survey:
            table = draft.table(name, keys | {"time_column": column})
            source = stack.enter_context(connect(table, budget))
            return Survey(source, narrow(source.describe(), table, source.dialect), now)

        if choices.whole:
            shape = shapes.Shape(None, [], roster=True)
        else:
            may_be_whole = not (choices.until or choices.live or choices.period)
            shape = shapes.work_out(survey_by, choices.time_column, choices.period, may_be_whole)
        if not shape.time_column and (choices.until or choices.period):
            flag = "--until" if choices.until else "--period"
            raise ConfigError(f"{flag} needs a time column, and none was found. Pass --time-column.")
        survey, period = survey_by(shape.time_column), shape.period
        for column in set(choices.private) - {EVERY}:  # after a typo, its values would be stored
            find_column(survey.relation.columns, column, "--private")
        guessed, read = survey.source.guesses()
        found, reasons, last_day = keys | guessed | shape.keys, [*read, *shape.reasons], survey.today
        if shape.time_column:
            latest = min(period.start(survey.today) - DAY, choices.until or date.max)
            if not (extent := survey.extent(period)):
                raise SourceError(
                    f"No row has a {shape.time_column} on or before {latest}, so there is no {period.name} to "
                    f"measure. Pass another --time-column, or --whole, or add it once it holds a full {period.name}."
                )
            last_day = extent.last_day
            if not choices.until and not choices.live:
                found["until"] = last_day if extent.ended else None
                reasons += _about_the_end(extent, latest, period)
        if choices.key or choices.no_key:
            found["key"] = [find_column(survey.relation.columns, part, "--key").name for part in choices.key] or None
        elif key := grain.key_of(survey, last_day, period, shape.roster):
            found["key"] = key
            within = f" within a {period.name}" if shape.roster and shape.time_column else ""
            reasons.append(f"Key: {phrases.joined(key)}. A duplicate{within} or an empty value in it will alert.")
        else:
            reasons.append("Key: none is plain to see. If there is one, set key in the config to catch duplicates.")
        if survey.versions and not choices.no_key:
            found["versions"] = survey.versions.written
            reasons.append(versions.described(survey.versions))
        if types := guessed.get("types"):  # a name that is itself a personal value is not measured, or written down
            found["types"] = {x.name: types[x.name] for x in survey.relation.columns if x.name in types} or None
    return found, reasons


def _about_the_end(extent: Extent, latest: date, period: Period) -> list[str]:
    if extent.ended:
        return [
            f"Its data ended on {extent.last_day}, so until is set to that day. Remove that if it should be loading."
        ]
    if period.between(extent.last_day, latest) >= (4 if period == DAILY else 2):  # less is a long weekend
        return [f"It has no rows after {extent.last_day}. If no more are to come, set until = {extent.last_day}."]
    return []
