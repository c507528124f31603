"""Put a report together, and write it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from urllib.parse import urlencode

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.ranking import distinct
from healthlib.config import Config, Table
from healthlib.errors import ConfigError, HistoryError, crash_message
from healthlib.incidents.health import Health
from healthlib.markup import Html, tag
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DayRange
from healthlib.model.incidents import Incident
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Status
from healthlib.progress import Progress
from healthlib.tasks import captions, judging, status, summaries, trust
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.wording import remarks
from healthlib.tasks.report import drawing, sections
from healthlib.tasks.report.scratch import NoRowsError, Scratch, look_at
from healthlib.tasks.report.sections import AMPLE, BRIEF, FULL, Room, line
from healthlib.tasks.status import Overview, TableStatus

IN_DETAIL = 20  # tables, the worst first. The others are brief, which keeps a large project small enough to mail
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_TRUST = {"yes": ("ok", "✓ Yes"), "no": ("alert", "◆ No"), "unknown": ("warning", "? Not known")}
_KEY = (
    "Charts: the expected range is shaded. ◆ A finding. ◇ A notice. ▲ A warning. ✕ An error. ○ Still changing. "
    "Labels: ⚑ an incident, ✓ expected, ↦ a new normal. Lanes: a tall mark is a finding or an error, a stronger blue "
    "is nearer the edge of the range, and a thin one was not judged. Radar: the healthy shape is dashed. Values are "
    "shown only for categories that are not private."
)


@dataclass(frozen=True)
class Report:
    title: str
    tables: list[str]
    body: Html = field(repr=False)

    @property
    def fragment(self) -> Html:
        """For a notebook, whose own colours it takes and whose MathJax must leave dollar signs alone."""
        style = Html(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))
        return tag("div", "healthlib tex2jax_ignore mathjax_ignore", tag("style", "", style), self.body)

    @property
    def document(self) -> str:
        return (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
            f"{tag('title', '', self.title)}</head>{tag('body', 'healthlib-file', self.fragment)}</html>\n"
        )

    def _repr_html_(self) -> str:
        return self.fragment

    def save(self, out: str | Path) -> None:
        """In one step, as a web server may be reading the last one."""
        path = check_target(Path(out)).resolve()
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(self.document, encoding="utf-8", errors="replace")
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot write {out}: {error.strerror or error}. Choose another file.") from None


def check_target(out: Path) -> Path:
    """A slip must not replace the data or the config."""
    out = out.expanduser()
    if out.is_dir() or (out.exists() and out.suffix.lower() not in (".html", ".htm")):
        raise ConfigError(f"{out} is there already, and is no HTML file. Name the report's file, such as report.html.")
    return out


def of_project(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> Report:
    """It reads the history only. Given days, it leads with whether they can be trusted."""
    overview, now = status.overview(monitor, names), monitor.now()
    answer = trust.answer(monitor, names, first, last) if first or last else None
    headline = answer.headline if answer else overview.headline
    statuses = {each.table.name: each for each in overview.tables}
    places = {name: f"table-{number}" for number, name in enumerate(statuses, 1)}
    parts = [tag("h1", "", headline), line(_when(monitor, overview), "quiet")]
    if answer:
        parts += [_answer(answer, places), tag("h2", "", f"Now: {overview.headline}")]
    if len(statuses) > 1:
        parts += _overview(overview, places, now)
    # Judging is most of the work, and would add nothing to what is stored of a quiet table.
    quiet = [] if first or last else list(filter(_is_quiet, overview.tables[IN_DETAIL:]))
    states = {each.table: each for each in monitor.history.get(TableState)}
    told = {each.table.name: _in_short(each, states.get(each.table.name), now) for each in quiet}
    spans = _spans(monitor, [each.table for name, each in statuses.items() if name not in told], first, last)
    incidents = {incident.table: incident for incident in monitor.history.get(Incident) if not incident.closed_at}
    for number, (name, load) in enumerate(judging.loaders(monitor, spans)):
        found, room = statuses[name], _room(number, len(statuses))
        try:
            evaluation = evaluate(load())
            state = _state(found, evaluation, incidents.get(name), room, now)
            told[name] = [*state, *_detail(evaluation, room, found, None)]
        except HistoryError:
            raise
        except Exception as failure:  # the other tables are still worth telling of
            told[name] = [line(found.reason), tag("div", "now error", line(f"No details. {crash_message(failure)}"))]
    parts += (tag("section", "", _title(monitor, x), *told[name], id=places[name]) for name, x in statuses.items())
    return Report(f"{headline} · healthlib", list(statuses), tag("main", "", *parts, line(_KEY, "key")))


def one_off(
    where: str | Callable[[Path], Path],
    choices: Choices,
    first: date | None = None,
    last: date | None = None,
    now: datetime | str | None = None,
    project: Config | None = None,
    progress: Progress | None = None,
) -> Report:
    """The arguments are those of `look_at`. Nothing is left behind."""
    try:
        scratch = look_at(where, choices, first, now, one_off=True, project=project, progress=progress)
    except NoRowsError as error:
        return _of_empty(error.profiles)
    try:
        return of_scratch(scratch, None, first, last)
    finally:
        scratch.remove()


def of_scratch(scratch: Scratch, names: Sequence[str] | None, first: date | None, last: date | None) -> Report:
    """Nobody watches this data, so it has findings and no state."""
    monitor = scratch.monitor
    spans = _spans(monitor, monitor.config.select(names), first or date.min, last)
    title = _profile_title(list(spans))
    parts = [tag("h1", "", title), line(f"Made {_now(monitor)}.", "quiet")]
    for number, evaluation in enumerate(map(evaluate, judging.gather(monitor, spans))):
        table, room = evaluation.inputs.table, _room(number, len(spans))
        all_rows = scratch.all_rows.get(table.name)
        heading = [tag("h2", "", table.name)] * (len(spans) > 1)
        notes = [line(each, "note") for each in (*scratch.notes, *_notes(evaluation))]
        about = [_tiles(evaluation, all_rows), line(" · ".join(captions.shape(table)), "quiet"), *notes]
        parts.append(tag("section", "", *heading, *about, *_detail(evaluation, room, None, all_rows)))
    return Report(f"{title} · healthlib", list(spans), tag("main", "", *parts, line(_KEY, "key")))


def _of_empty(profiles: Sequence[DayProfile]) -> Report:
    names = [each.table for each in profiles]
    parts = [tag("h1", "", _profile_title(names))]
    for each in profiles:
        tiles = tag("div", "tiles", _count(0, "row"), _count(len(each.columns), "column"))
        columns = tag("ul", "", *(tag("li", "", x.name, " ", tag("small", "", x.type)) for x in each.columns))
        parts.append(tag("section", "", tag("h2", "", each.table) if names[1:] else None, tiles, columns))
    return Report(f"{_profile_title(names)} · healthlib", names, tag("main", "", *parts))


def _profile_title(names: Sequence[str]) -> str:
    return f"Profile of {', '.join(names) if len(names) < 4 else phrases.plural(len(names), 'table')}"


def _room(number: int, count: int) -> Room:
    return FULL if count == 1 else AMPLE if number < IN_DETAIL else BRIEF


def _spans(monitor: Monitor, tables: list[Table], first: date | None, last: date | None) -> dict[str, DayRange]:
    """From no earlier than a table's first day. Freshness and custom queries judge today too."""
    if first and last and first > last:
        raise ConfigError(f"The first day, {first}, is after the last, {last}.")
    born = {each.table: each.first_day for each in monitor.history.get(TableState)}
    spans = judging.window(monitor, tables, None if first == date.min else first, last)
    for table in tables:
        days, begins = spans[table.name], born.get(table.name)
        if begins and (first == date.min or begins > days.first):
            days = replace(days, first=min(table.step.start(begins), days.last))
        if not last and (table.freshness_by or any(check.sql for check in table.checks)):
            days = replace(days, last=max(days.last, summaries.strip_days(table, monitor.now()).last))
        spans[table.name] = days
    return spans


def _now(monitor: Monitor) -> str:
    return f"{monitor.now().astimezone(monitor.config.zone):%Y-%m-%d %H:%M %Z}"


def _when(monitor: Monitor, overview: Overview) -> str:
    """A report is read later, so it gives times and never ages."""
    if not (run := overview.last_run):
        return f"As of {_now(monitor)}. The monitor has not run yet."
    ran = f"The monitor last ran at {run.at.astimezone(monitor.config.zone):%Y-%m-%d %H:%M %Z}"
    return f"As of {_now(monitor)}. {ran}{', and could not do all of its job' * (run.exit_code == 2)}."


def _answer(answer: trust.Answer, places: dict[str, str]) -> Html:
    rows = []
    for found in answer.tables:
        name, (tone, words) = found.status.table.name, _TRUST[found.trust]
        lines = [line(phrases.shorten(text, 400)) for text in found.lines or [found.reason]]
        more = [sections.fold(f"{len(lines) - 3} more", *lines[3:])] if len(lines) > 3 else []
        about = tag("div", "", tag("a", "", name, href=f"#{places[name]}"), *lines[:3], *more)
        rows.append(tag("div", "row answer", tag("span", f"pill {tone}", words), about))
    return tag("nav", "", *rows)


def _overview(overview: Overview, places: dict[str, str], now: datetime) -> list[Html]:
    def link(each: TableStatus) -> Html:
        return tag("a", "", each.table.name, href=f"#{places[each.table.name]}")

    counts = Counter(each.health for each in overview.tables)
    tiles = (_tile(str(count), captions.word(health), health) for health, count in counts.items())
    rows = []
    for group in overview.groups:
        lead = group.lead
        others = [part for each in group.others for part in (" ", link(each))]
        remarked = tag("small", "", " · ".join(captions.remarks(lead, now)))
        about = [link(lead), line(phrases.shorten(lead.reason, 300)), remarked]
        about += [tag("small", "", "For the same cause:", *others)] * bool(others)
        rows.append(
            tag("div", "row", _pill(lead.health), tag("div", "", *about), drawing.strip(lead.strip, lead.table.step))
        )
    return [tag("div", "tiles", *tiles), tag("nav", "", *rows)]


def _title(monitor: Monitor, found: TableStatus) -> Html:
    name, root = found.table.name, monitor.config.settings.dashboard_url
    link = root and tag("a", "", "Open", href=f"{root.rstrip('/')}/Table?{urlencode({'table': name})}")
    return tag("header", "", tag("h2", "", name), _pill(found.health), link)


def _is_quiet(found: TableStatus) -> bool:
    return found.health is Health.OK and not {Status.ALERT, Status.ERROR, Health.WARNING}.intersection(
        found.strip.values()
    )


def _in_short(found: TableStatus, state: TableState | None, now: datetime) -> list[Html]:
    notes = [*(f"Notice: {each}" for each in found.notices), *(remarks(state) if state else ())]
    rest = "It has no recent finding. `healthlib report --table NAME` shows its charts and columns."
    return [
        line(" · ".join(_facts(found, now)), "quiet"),
        tag("div", f"now {found.health}", line(found.reason)),
        *(line(each, "note") for each in notes),
        line(rest, "quiet"),
    ]


def _facts(found: TableStatus, now: datetime) -> list[str]:
    return [*captions.shape(found.table), *captions.remarks(found, now)]


def _state(
    found: TableStatus, evaluation: Evaluation, incident: Incident | None, room: Room, now: datetime
) -> Iterator[Html]:
    yield line(" · ".join([*_facts(found, now), f"shown: {evaluation.inputs.days}"]), "quiet")
    current = distinct(evaluation.current()) if found.lead else []
    said = [line(found.reason)]
    if current and found.reason == current[0].message:  # else other days are shown, or it is out of date
        said = sections.finding_list(current, room.findings, 3, since=True)
    whys = dict.fromkeys(filter(None, map(incident.why_of, current))) if incident else {}
    yield tag("div", f"now {found.health}", *said, *(line(f"Why: {each.headline}") for each in whys))
    yield from (line(each, "note") for each in (*(f"Notice: {x}" for x in found.notices), *_notes(evaluation)))


def _detail(evaluation: Evaluation, room: Room, state: TableStatus | None, all_rows: DayProfile | None) -> list[Html]:
    charts = sections.charts(evaluation, room, state)
    return [*charts, *sections.findings(evaluation, room), *sections.columns(evaluation, room, all_rows)]


def _tiles(evaluation: Evaluation, all_rows: DayProfile | None) -> Html:
    inputs = evaluation.inputs
    table, stored = inputs.table, list(filter(None, inputs.panel.profiles[inputs.judged]))
    profiles = [all_rows] if all_rows else stored
    part = " on these days" * bool(table.time_column and not all_rows)
    tiles = [
        _count(sum(each.row_count for each in profiles), "row", part),
        _count(max((len(each.columns) for each in profiles), default=0), "column"),
    ]
    for metric in ("repeated_rows", "duplicate_keys", "null_keys"):
        if count := sum(each.metrics.get(metric, 0) for each in profiles):
            tiles.append(_tile(f"{count:,.0f}", METRICS[metric].label, "warning"))
    if table.time_column:
        states = Counter(map(evaluation.status, inputs.days))
        bad, judged = states[Status.ALERT], states[Status.ALERT] + states[Status.OK]
        tiles.append(_count(len(stored), table.period, f", {inputs.days}"))
        said = f"of {phrases.plural(judged, f'judged {table.period}')} with findings"
        unjudged = _tile("Too few", f"{table.period}s to judge")
        tiles.append(_tile(str(bad), said, "alert" if bad else "ok") if judged else unjudged)
    return tag("div", "tiles", *tiles)


def _count(count: int, noun: str, more: str = "") -> Html:
    return _tile(f"{count:,}", noun + "s" * (count != 1) + more)


def _tile(figure: str, words: str, tone: str = "") -> Html:
    return tag("div", tone, tag("b", "", figure), words)


def _pill(health: Health) -> Html:
    return tag("span", f"pill {health}", captions.word(health))


def _notes(evaluation: Evaluation) -> list[str]:
    return remarks(state) if (state := evaluation.inputs.state) else []
