"""Whether a value looks personal or secret, and text without such values."""

import ipaddress
import re
from functools import lru_cache

from healthlib.privacy.names import words_of

HIDDEN = "(not shown)"

_EMAIL = r"(?<![\w.+%-])\w[\w.+%'-]{0,63}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
_SSN = r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])"
_TOKEN = (
    r"\b(?:[spr]k[_-](?:live|test|proj|ant)[_-][\w-]+|sk[_-][\w-]{16,}|whsec_\w+|gh[pousr]_\w{8,}|github_pat_\w+|"
    r"glpat-[\w-]+|xox[a-z]-[\w-]+|A[KS]IA[A-Z\d]{12,}|AIza[\w-]{20,}|eyJ[\w-]{8,}\.[\w.-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY|\$(?:2[aby]|argon2\w*)\$\S+|hooks\.slack\.com/\w+/T\w+/[\w/]+"
)
# A path keeps one slash of the two. A password may hold any character, so it runs to the last @.
# With a space in it, it runs to the first, unless it begins as a port does.
_PASSWORD = re.compile(
    r"(?P<login>\w:/{1,2}[^\s:/@]*:)(?!\$\{\w+\}@)(?:\S+|(?!\d+\b)[^\n@]+)(?=@)"
    r"|(?P<key>(?:password|passwd|pwd|token|secret|api_?key)\s*=\s*)(?!\$\{|\s)(?:'(?:\\.|[^'\\])*'|[^\s&]+)",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"(?!\W?[A-Za-z]:[\\/])[^/:]*:(?!\$\{\w+\}@).+@")  # and no path on a Windows drive
_INSIDE = re.compile(f"{_EMAIL}|{_SSN}|{_TOKEN}")
_PHONE = re.compile(r"\+\d(?:[ ().-]{0,2}\d){7,14}|(?:1[ .-])?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|0\d{2,4}[ /]\d[\d ]{5,9}")
_OTHERS = re.compile(r"\d{3} \d\d \d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|(?:[\da-f]{2}:){5}[\da-f]{2}|bearer \S{12,}", re.I)
_CARD = re.compile(r"4\d{12}|3[0689]\d{12}|3[47]\d{13}|(?:2[2-7]|35|4\d|5[0-8]|6\d)\d{14}")
_IBAN = re.compile(r"[A-Z]{2}\d\d[A-Z\d]{11,30}")
_KEY = re.compile(r"(?:[A-Za-z]+[_-])*([A-Za-z\d+/]{20,})={0,2}")
_GIVEN_NAMES = re.compile(
    "aaron|adam|ahmed|aisha|alan|alex|alexander|ali|alice|amanda|amir|amit|amy|ana|andrea|andreas|andrew|angela|ann|anna|"
    "anne|anthony|antonio|barbara|ben|benjamin|betty|bill|bob|brian|carl|carla|carlos|carmen|carol|charles|charlie|chen|"
    "chloe|chris|christopher|claire|clara|dan|dana|daniel|dave|david|deborah|diana|diego|dmitri|donald|donna|edward|"
    "elena|elizabeth|emily|emma|eric|erin|eva|eve|fatima|felix|fiona|francesco|frank|gary|george|giulia|grace|greg|"
    "hannah|hans|heidi|helen|henry|hiroshi|hugo|ian|ines|ingrid|isabel|ivan|jack|jacob|james|jane|jason|javier|jean|"
    "jeff|jennifer|jessica|jim|joao|joe|john|jonas|jorge|jose|joseph|joshua|juan|judy|julia|julie|karen|karl|kate|"
    "kenji|kevin|kim|lars|laura|lena|leo|liam|linda|lisa|luca|lucas|lucia|lucy|luis|lukas|marco|margaret|maria|marie|"
    "mario|mark|marta|martin|mary|matt|matthew|maya|mei|melissa|mia|michael|michelle|miguel|mike|mohammed|muhammad|"
    "nancy|natalia|nick|nicole|nina|noah|olga|oliver|olivia|omar|oscar|pablo|patricia|patrick|paul|paula|pedro|peter|"
    "pierre|priya|rachel|rahul|raj|ravi|rebecca|richard|robert|rosa|ruth|ryan|sam|samuel|sandra|sara|sarah|scott|sean|"
    "simon|sofia|sophia|sophie|stefan|stephen|steve|steven|susan|sven|thomas|tim|tom|tomas|victor|wei|william|yuki|zoe"
)


@lru_cache(maxsize=50_000)
def is_personal(value: str) -> bool:
    """An email or IP address, a phone, card, account or social security number, a token or a password."""
    value = value.strip()
    packed = re.sub("[ -]", "", value)
    found = _INSIDE.search(value) or _PHONE.fullmatch(value) or _OTHERS.fullmatch(value)
    return bool(found) or has_password(value) or is_card(packed) or _is_iban(packed) or _is_ip(value) or _is_key(value)


@lru_cache(maxsize=50_000)
def is_persons_name(value: str) -> bool:
    """One value proves little, as cities and brands have such names too. Most of a column's values do."""
    words = words_of(value).split()
    return 0 < len(words) <= 4 and any(map(_GIVEN_NAMES.fullmatch, words[-1:] if "," in value else words[:1]))


def is_card(digits: str) -> bool:
    if not _CARD.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(each // 10 + each % 10 for each in doubled) % 10 == 0


def has_password(text: str) -> bool:
    return bool(_PASSWORD.search(text))


def may_hold_secret(address: str) -> bool:
    """Of text that is one address and no sentence. It may lack its scheme, as `me:secret@host/db` does."""
    login = _LOGIN.match(re.sub(r"^[\w+.:-]+://", "", address.strip()))
    return bool(login or has_password(address) or re.search(_TOKEN, address))


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda found: (found["login"] or found["key"]) + "***", text)


def redacted(text: str) -> str:
    """A message without the passwords, tokens and personal values that it quotes."""

    def hide(found: re.Match[str]) -> str:
        # A folder, a database's login and a service account look like addresses, and say where the fault is.
        is_place = "/" in (found.string[found.start() - 1 : found.start()], found.string[found.end() :][:1])
        return found[0] if "@" in found[0] and (is_place or found[0].endswith(".gserviceaccount.com")) else HIDDEN

    return re.sub(r"[^\s,'\"]*[^\s,.'\"?]", _without_number, _INSIDE.sub(hide, without_passwords(text)))


def _without_number(found: re.Match[str]) -> str:
    return HIDDEN if is_card(found[0]) or _is_iban(found[0]) else found[0]


def _is_iban(text: str) -> bool:
    return bool(_IBAN.fullmatch(text)) and int("".join(str(int(each, 36)) for each in text[4:] + text[:4])) % 97 == 1


def _is_ip(text: str) -> bool:
    if re.fullmatch(r"\d\.\d+\.\d+\.\d+", text):  # far more often a version
        return False
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _is_key(text: str) -> bool:
    """A long run in which letters and digits take turns, as they do in no word."""
    return bool(found := _KEY.fullmatch(text)) and len(re.findall(r"[A-Za-z]\d", found[1] if found else "")) >= 3
