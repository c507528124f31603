"""Many tests begin with the same quiet first run. It is made once, and the others get a copy of its history."""

import hashlib

_RUNS = {}


def alert(project, webhook, number, *arguments):
    """`project.alert`, or a copy of what it left in another folder that had the same files and no history."""
    history = project.folder / "data"
    if history.exists() or not project.may_copy:
        return project.alert(number, *arguments)
    files = tuple((name, hashlib.sha256(content).digest()) for name, content in _contents(project.folder))
    key = files, number, arguments
    if key in _RUNS:
        outcome, left = _RUNS[key]
        for name, content in left:
            (history / name).parent.mkdir(parents=True, exist_ok=True)
            (history / name).write_bytes(content)
        return outcome
    heard = len(webhook.requests)
    outcome = project.alert(number, *arguments)
    if outcome.code == 0 and len(webhook.requests) == heard and history.exists():
        _RUNS[key] = outcome, _contents(history)
    return outcome


def _contents(folder):
    return [(path.relative_to(folder), path.read_bytes()) for path in sorted(folder.rglob("*")) if path.is_file()]
