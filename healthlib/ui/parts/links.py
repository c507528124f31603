"""The URL holds the view. Each control here reads its parameter, and writes the whole view back when it is moved.

Streamlit's own binding is not used: it answers a value that it does not know with the default, so that a link to a
table that is gone would show another.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from healthlib.errors import ConfigError, nearest
from healthlib.model.days import parse_day

Value = str | list[str] | None
Clears = Sequence[str] | Callable[[Any], Sequence[str]]  # the parameters that a control's new value resets
_HELD, _PAGE = "held view", "page path"
_FIRST_DAY, _LAST_DAY = date(1000, 1, 1), date(9000, 12, 31)


def begin(page: str) -> None:
    """The view starts as the link has it, so that a page which stops early loses none of it."""
    given = {name: st.query_params.get_all(name) for name in st.query_params}
    st.session_state.update({_HELD: {name: x if len(x) > 1 else x[0] for name, x in given.items() if x}, _PAGE: page})


def get(name: str) -> str | None:
    return st.query_params.get(name) or None


def get_day(name: str) -> date | None:
    return parse_day(given) if (given := get(name)) else None


def hold(name: str, value: Value) -> None:
    """Note what a parameter came to, so that a link opens the same view even once the defaults have moved."""
    st.session_state[_HELD][name] = value


def view() -> dict[str, str | list[str]]:
    return {name: value for name, value in st.session_state.get(_HELD, {}).items() if value is not None}


def go(clears: Iterable[str] = (), **changes: Value) -> None:
    """Change the URL. What `clears` names goes back to its default."""
    st.session_state[_HELD] = view() | dict.fromkeys(clears) | changes
    st.query_params.from_dict(view())


def url(page: str, **parameters: object) -> str:
    """The address of a page, under whatever name and path the browser reached this one."""
    root = (st.context.url or "").rstrip("/")
    if current := st.session_state.get(_PAGE):
        root = root.removesuffix(f"/{current}")
    query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
    return f"{root}/{page}{'?' if query else ''}{query}"


def share(**more: object) -> None:
    """Offer the address of the view that the controls so far have settled."""
    with st.popover("Link", icon=":material/link:"):
        st.code(url(st.session_state[_PAGE], **view() | more), language=None, wrap_lines=True, width=420)


def choice(
    label: str,
    name: str,
    options: Sequence[str],
    default: str,
    title: Callable[[str], str] = str,
    clears: Clears = (),
    **style: Any,
) -> str:
    value = st.query_params.get(name, default) if "" in options else get(name) or default
    known = value in options
    _control(st.selectbox, label, name, value if known else None, clears, options=options, format_func=title, **style)
    if not known:
        hint = nearest(value, filter(None, options))
        raise ConfigError(f"This link names the {label.lower()} '{value}', which is not there (any more). {hint}")
    return value


def several(label: str, name: str, options: Sequence[str], default: list[str], most: int) -> list[str]:
    given = list(dict.fromkeys(filter(None, st.query_params.get_all(name) or default)))
    known = [each for each in given if each in options]
    _control(st.multiselect, label, name, known[:most], (), options=options, max_selections=most)
    if gone := [each for each in given if each not in options]:
        raise ConfigError(f"This link names '{gone[0]}', which is not there (any more). {nearest(gone[0], options)}")
    if len(known) > most:
        raise ConfigError(f"This link names {len(known)} {label.lower()}. Choose up to {most}.")
    return known


def day(label: str, name: str, value: date | None, clears: Clears = (), **style: Any) -> None:
    _control(
        st.date_input,
        label,
        name,
        value,
        clears,
        min_value=_FIRST_DAY,
        max_value=_LAST_DAY,
        format="YYYY-MM-DD",
        **style,
    )


def words(label: str, name: str, default: str = "", **style: Any) -> str:
    value = get(name) or default
    _control(st.text_input, label, name, value, (), **style)
    hold(name, value or None)
    return value


def slider(label: str, name: str, default: float, low: float, high: float, step: float, **style: Any) -> float:
    """It stretches to reach a value from the link or the config."""
    value = _number(name, default)
    ends = {"min_value": float(min(low, value)), "max_value": float(max(high, value))}
    _control(st.slider, label, name, value, (), step=step, **ends, **style)
    return value


def count(label: str, name: str, default: int, **style: Any) -> int:
    if not (value := _number(name, default)).is_integer():
        raise ConfigError(f"In this link, {name} must be a whole number. Correct it, or leave it out.")
    _control(st.number_input, label, name, int(value), (), min_value=0, step=1, **style)
    return int(value)


def toggle(label: str, name: str, **style: Any) -> bool:
    value = get(name) == "1"
    _control(st.checkbox, label, name, value, (), **style)
    return value


def tab(name: str, titles: Mapping[str, str], default: str) -> tuple[str, DeltaGenerator]:
    """The open tab, and its place. Only that one needs drawing."""
    chosen = given if (given := get(name)) and given in titles else default
    if st.session_state.get(name) != titles[chosen]:
        st.session_state[name] = titles[chosen]
    names = {title: each for each, title in titles.items()}
    places = st.tabs(list(names), key=name, on_change=lambda: go((), **{name: names[st.session_state[name]]}))
    return chosen, places[list(titles).index(chosen)]


def _control(widget: Callable[..., Any], label: str, name: str, value: Any, clears: Clears, **style: Any) -> None:
    hold(name, _written(value))
    if name not in st.session_state or st.session_state[name] != value:
        st.session_state[name] = value
    empty: dict[str, Any] = {}
    if value is None:
        empty = {"index" if "options" in style else "value": None}

    def moved() -> None:
        new, options = st.session_state[name], style.get("options")
        # A browser that lags sends the label of a choice that is no longer offered, and Streamlit passes that on.
        if options is not None and not set(new if isinstance(new, list) else [new]) <= {*options, None}:
            return
        go(clears(new) if callable(clears) else clears, **{name: _written(new)})

    widget(label, key=name, on_change=moved, **empty, **style)


def _written(value: object) -> Value:
    if value is None or isinstance(value, list):
        return "" if value == [] else value  # a parameter that is left out would get its default
    if isinstance(value, bool):
        return "1" if value else None
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _number(name: str, default: float) -> float:
    try:
        value = float(get(name) or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e15:
        raise ConfigError(f"In this link, {name} must be a number from 0 up. Correct it, or leave it out.")
    return value
