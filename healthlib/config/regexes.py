"""A rule's `pattern`, spelt so that RE2, Java and Postgres all read it alike. What they do not share is refused."""

import re
import warnings

from healthlib.errors import ConfigError

MAX_CHARACTERS, MAX_REPEATS = 1000, 255  # the latter is Postgres's
_SETS = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\r"}
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_SPECIAL = frozenset(r"\.^$*+?()[]{}|")
_TOKEN = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\(\?:?|(?:[*+?]|\{\d*,?\d*\})[?+]?|.", re.DOTALL)
_MEMBER = re.compile(r"(\\.|.)(?:-(\\.|.))?", re.DOTALL)  # of a set: a character, or a range


def portable(pattern: str) -> str:
    """It is for a whole value, so anchors at its ends are left out."""
    if len(pattern) > MAX_CHARACTERS:
        raise ConfigError(f"The pattern is over {MAX_CHARACTERS:,} characters, the limit. Shorten it.")
    tokens = _TOKEN.findall(pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ConfigError(f"The pattern is no regular expression: {error}. Correct it.") from None
    spelt = [
        _token(token)
        for before, token, after in zip(["|", *tokens], tokens, [*tokens[1:], "|"], strict=False)
        if (before, token) != ("|", "^") and (token, after) != ("$", "|")
    ]
    return "".join(spelt)


def _token(token: str) -> str:
    if token in ("(", "(?:", ")", "|"):
        return token[0]
    if token in ("(?", "^", "$"):
        raise _not_shared(token)
    if token == ".":
        return r"[^\n]"
    if token[0] in "*+?" or (token[0] == "{" and len(token) > 2):
        return _repeat(token)
    if token[0] == "[" and len(token) > 1:
        return _set(token)
    if token[0] == "\\" and token[1:].lower() in _SETS:
        return f"[{'^' * token[1].isupper()}{_SETS[token[1].lower()]}]"
    return "".join(map(_escaped, _character(token)))


def _repeat(token: str) -> str:
    """A lazy repeat matches the same whole values as a greedy one."""
    if len(token) > 1 and token.endswith("+"):
        raise _not_shared(token)
    if token[0] != "{":
        return token[0]
    if any(int(count) > MAX_REPEATS for count in re.findall(r"\d+", token)):
        raise ConfigError(f"The pattern repeats something more than {MAX_REPEATS} times, the limit. Use + there.")
    return token.removesuffix("?").replace("{,", "{0,")


def _set(token: str) -> str:
    opening = "[^" if token.startswith("[^") else "["
    inside, members = token[len(opening) : -1], []
    if nested := re.search(r"(?<!\\)\[[:=.]|&&", inside):
        raise _not_shared(nested[0])
    for first, last in _MEMBER.findall(inside):
        if first[0] == "\\" and first[1:] in _SETS and not last:
            members.append(_SETS[first[1]])
        else:
            members.append("-".join(_escaped(_character(end), "-&") for end in (first, last) if end))
    return f"{opening}{''.join(members)}]"


def _character(token: str) -> str:
    if token[0] != "\\" or len(token) == 1:
        return token
    if token[1].isalnum() and token[1] not in _CONTROLS:
        raise _not_shared(token)
    return _CONTROLS.get(token[1], token[1])


def _escaped(character: str, also: str = "") -> str:
    for name, control in _CONTROLS.items():
        if character == control:
            return f"\\{name}"
    return f"\\{character}" if character in _SPECIAL or character in also else character


def _not_shared(token: str) -> ConfigError:
    return ConfigError(
        f"The pattern has {token}, which engines read differently. Use letters, [sets], \\d \\w \\s, groups, | "
        "and repeats, or write require with your engine's own function."
    )
