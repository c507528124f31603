"""Many tests begin with the same quiet runs. Each is made once, and the other tests get a copy of its history."""

import hashlib

KEPT = 100  # runs, of up to a few megabytes each
_RUNS = {}  # the least recently used first


def alert(project, webhook, number, *arguments):
    """`project.alert`, or a copy of what it left in a folder that held the very same config, tables and history."""
    if not project.may_copy or webhook.requests:
        return project.alert(number, *arguments)
    files = tuple((name, hashlib.sha256(content).digest()) for name, content in _contents(project.folder))
    key, history = (files, number, arguments), project.folder / "data"
    if key in _RUNS:
        outcome, left = _RUNS[key] = _RUNS.pop(key)
        for name, content in left:
            (history / name).parent.mkdir(parents=True, exist_ok=True)
            (history / name).write_bytes(content)
        return outcome
    outcome = project.alert(number, *arguments)
    if outcome.code == 0 and not webhook.requests and history.exists():
        _RUNS[key] = outcome, _contents(history)
        if len(_RUNS) > KEPT:
            del _RUNS[next(iter(_RUNS))]
    return outcome


def _contents(folder):
    return [(path.relative_to(folder), path.read_bytes()) for path in sorted(folder.rglob("*")) if path.is_file()]
