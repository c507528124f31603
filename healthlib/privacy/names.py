"""Whether a column's name says that it is personal or secret, however the name is spelled."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import cache, lru_cache

from healthlib.privacy import words as lists
from healthlib.privacy.words import FILLER, WHOSE

NUMBERS = ("integer", "decimal", "float")
TIMES = ("date", "datetime", "instant")

_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f]")  # and the vowel marks of Arabic, which are seldom written
_STROKES = str.maketrans("łŁøØđĐ\u0131", "lLoOdDi")
# In the scripts of India and Thailand, a vowel sign is no letter to `\w`, and is part of its word.
_BREAKS = re.compile(
    r"(?<=[a-z\u0430-\u044f])(?=[A-Z\u0410-\u042f])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[^\w\u0900-\u0e7f]|[_\d]"
)

# It changes with the lists, so that stored days are looked through again.
EDITION = zlib.crc32(repr([value for name, value in vars(lists).items() if name.isupper()]).encode())


def _terms(stems: str, words: str, ending: str = "") -> str:
    """A plural's s is left over unless it is among the `ending`s, as `patients` is a count and `wages` is not."""
    stems, words = (terms.replace(" ", " ?") for terms in (stems, words))
    return rf"(?:{stems}){ending}|(?<!\S)(?:{WHOSE})?(?:{words}){ending}(?=s?(?:{FILLER})*(?!\S))"


_BIRTH = _terms(lists.BIRTH_STEMS, lists.BIRTH_WORDS)
_SECRET = _terms(lists.SECRET_STEMS, lists.SECRET_WORDS)
_CONTACT = _terms(lists.CONTACT_STEMS, lists.CONTACT_WORDS)
_PAY = _terms(lists.PAY_STEMS, lists.PAY_WORDS, lists.PAY_ENDINGS)
_SENSITIVE = _terms(f"(?:{lists.SENSITIVE_STEMS})\\w*", lists.SENSITIVE_WORDS)
_TEXT = _terms(lists.TEXT_STEMS, lists.TEXT_WORDS)
_FOREIGN_NAME = _terms(lists.NAME_STEMS, lists.NAME_WORDS)
_PERSON = rf"^(?!(?:{lists.KIND_OF}) (?:de )?\w+$).*(?:\b(?:{lists.PEOPLE})s?|ed by|assigned to)$"
_ID = rf"(?:ids?|u?uid|guid|key|[fps]k|ref|hash|{lists.NUMBER})$"
_NAME = r"(\w*?) ?name[sn]?\b"
_SUMMARY = rf"(?:{lists.SUMMARIES}) |(?:n|num|total) (?:of )?\w+s$"
_OTHER_ID = "(?:card|contact|cell|token|pin) id$"


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).translate(_STROKES)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """It is slow, so it waits for a pattern's first use."""
    return re.compile(_unaccented(pattern))


@lru_cache(maxsize=20_000)
def words_of(name: str) -> str:
    return " ".join(_BREAKS.sub(" ", _unaccented(name)).casefold().split())


@lru_cache(maxsize=20_000)
def sounds_personal(name: str, kind: str) -> bool:
    words = _compiled(lists.OF_A_BUSINESS).sub("profit", words_of(name))
    beginnings = (words[: occasion.start()] for occasion in _compiled(lists.OCCASION).finditer(words))
    return any(_are_personal(some, kind) for some in (words, *beginnings))


def _are_personal(words: str, kind: str) -> bool:
    if kind == "boolean" or _compiled(_SUMMARY).match(words):
        return False
    if kind in TIMES:  # password_changed_at is no password
        return bool(_compiled(_BIRTH).search(words))
    alone = lists.NUMBERS_ALONE if kind in NUMBERS else lists.SENSITIVE_ALONE
    if _says(_BIRTH, words) or _says(_SECRET, words) or _stands_alone(alone, words):
        return True
    if kind in NUMBERS:
        is_contact = _ends_with(_CONTACT, words, FILLER) and not _compiled(_OTHER_ID).search(words)
        return (
            is_contact
            or _ends_with(_PAY, words, f"{FILLER}|{lists.PAY_UNITS}")
            or _ends_with(_SENSITIVE, words, f"{FILLER}|{lists.SENSITIVE_DETAILS}")
        )
    is_listed = any(_says(terms, words) for terms in (_CONTACT, _PAY, _TEXT))
    return is_listed or _says(_SENSITIVE, words, unless=lists.TALLIES) or _names_a_person(words)


def names_a_thing(name: str) -> bool:
    """Brands and stations are often called after people."""
    return _has_word(words_of(name), lists.THINGS)


def may_name_people(name: str) -> bool:
    """Whether its values may stand for people. An id does unless it is plainly a thing's, as `store_id` is."""
    words = words_of(name)
    if _compiled(rf"\b(?:{lists.PEOPLE}|{lists.HOLDERS})s?(?: ?code)?$").search(words):
        return True
    if not _compiled(rf"(?:\b|(?<=\w{{4}})){_ID}").search(words):
        return False
    owner = re.sub(rf" ?{_ID}", "", words).rpartition(" ")[2]
    return _has_word(owner, lists.OF_ONE_PERSON) or not _has_word(owner, f"{lists.THINGS}|{lists.PLACES}")


def names_a_figure(name: str) -> bool:
    """An id, an amount or a time may have as many digits as a phone number."""
    return _has_word(words_of(name), lists.FIGURES)


def _has_word(words: str, listed: str) -> bool:
    return any(map(_compiled(listed).fullmatch, words.split()))


def _after(terms: str, words: str) -> Iterator[str]:
    """What follows each of the terms that a name has."""
    return (words[term.end() :] for term in _compiled(terms).finditer(words))


def _says(terms: str, words: str, unless: str = lists.ABOUT) -> bool:
    return any(not _has_word(rest, unless) for rest in _after(terms, words))


def _ends_with(terms: str, words: str, filler: str) -> bool:
    """In a number's name, any other word makes it a figure about them: phone_sales, income_tax, cancer_deaths."""
    return any(_compiled(f"(?: ?(?:{filler}))*").fullmatch(rest) for rest in _after(terms, words))


def _stands_alone(terms: str, words: str) -> bool:
    pattern = f"(?:(?:{WHOSE}) ?)*(?:{terms})s?(?: ?(?:code|status|affiliation|membership))?"
    return bool(_compiled(pattern).fullmatch(words))


def _names_a_person(words: str) -> bool:
    if _compiled(_PERSON).search(words):
        return True
    if _says(_FOREIGN_NAME, words) and not _has_word(_compiled(_FOREIGN_NAME).sub(" ", words), lists.THINGS):
        return True  # in other languages, whose name it is may come before or after
    return any(not _compiled(lists.THINGS).fullmatch(name[1]) for name in _compiled(_NAME).finditer(words))
