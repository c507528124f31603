"""Say where in the config a value is wrong, and why, without repeating it."""

import re
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from healthlib.config.sections import Section
from healthlib.errors import nearest
from healthlib.phrases import shorten


def explain(error: ValidationError, model: type[Section]) -> str:
    """The first problems, unknown keys before the rest. Values are left out, as one may be a password."""
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return "\n".join(list(dict.fromkeys(_explain(problem, model) for problem in problems))[:5])


def _explain(problem: ErrorDetails, model: type[Section]) -> str:
    place, known = _locate(problem["loc"], model)
    if problem["type"] == "extra_forbidden":
        key = str(problem["loc"][-1])
        hint = nearest(key, known.known_keys())
        if key in model.model_fields and not isinstance(problem["input"], dict):
            hint = "It belongs at the top of the file, before the first [section]."
        elif isinstance(problem["input"], dict) and len(problem["loc"]) == 3 and not hint.startswith("Did"):
            section, name, _ = problem["loc"]
            hint = (
                f'A name with a dot needs quotes, as in [{section}."{name}.{key}"].' if isinstance(name, str) else hint
            )
        return f"unknown key '{shorten(key, 80)}'{f' in {place}' if place else ''}. {hint}"
    if problem["type"] == "missing":
        return f"{place} is missing. Add it."
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "tuple_type":
        reason = f"write each entry under [[{place}]], with two brackets"
    elif problem["type"] in ("model_type", "dict_type"):
        reason = "this must be a section or { key = value } pairs"
    elif problem["type"] == "string_too_short":
        reason = "it is empty. Fill it in, or remove it"
    elif problem["type"] == "string_type":
        reason = "this must be text, in quotes"
    elif problem["type"].startswith("byte_size"):
        reason = 'this must be a size, such as "100 GB"'
    return f"{place}: {reason.rstrip('.')}{'' if reason.endswith('?') else '.'}"


def without_secrets(message: str) -> str:
    """A connection string or a webhook that was pasted under the wrong key is not repeated."""
    return re.sub(
        r"'[^'\n]*(?:://|\bpassword\s*=).*'(?=[ .]|$)", "(not shown)", message, flags=re.IGNORECASE | re.MULTILINE
    )


def _locate(steps: tuple[int | str, ...], model: type[Section]) -> tuple[str, type[Section]]:
    """Where in the file a problem is, and the section that holds it."""
    place, named = "", False
    for step in steps:
        if isinstance(step, int):
            place += f" (entry {step + 1})"
        elif named or step in model.known_keys():
            place += f".{step}"
            annotation = None if named else getattr(model.model_fields.get(step), "annotation", None)
            inner = [each for each in (annotation, *get_args(annotation)) if isinstance(each, type)]
            model = next((each for each in inner if issubclass(each, Section)), model)
            named = getattr(annotation, "__origin__", None) is dict
    return place.lstrip("."), model
