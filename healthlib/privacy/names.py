"""Whether a column's name says that it is personal or secret, however the name is spelled."""

import re
import unicodedata
from functools import lru_cache

NUMBERS = ("integer", "decimal", "float")
TIMES = ("date", "datetime", "instant")

_NUMBER = "(?:number|nummer|numero|num|nbr|no|nr)"
_WHOSE = (
    "customer|cust|client|cliente|user|usr|member|employee|emp|patient|person|contact|buyer|owner|holder|sender|"
    "recipient|applicant|spouse|billing|shipping|home|work|office|primary|secondary|remote|source|src|dest|dst|kunden?"
)
# Words that leave a name's meaning as it is: phone_number_2, ip_raw, telefono_cliente.
_FILLER = (
    f"{_NUMBER}|{_WHOSE}|id|code|value|val|raw|text|txt|str|int|hash|hashed|plain|enc|encrypted|masked|last|four|"
    "digits|full|old|new|alt|main|line|addr|address|v|e|of|de|del|do|da|du"
)


def _terms(anywhere: str, words: str) -> str:
    """Long terms are found inside run-together words too. Short ones are not: there is an ip in zip and in tip."""
    anywhere, words = (each.replace(" ", " ?") for each in (anywhere, words))
    return rf"{anywhere}|\b(?:{_WHOSE})?(?:{words})(?=(?:{_FILLER})*\b)"  # slow to compile, so that waits for its use


_BIRTH = _terms(
    "birth(?!s| ?(?:rate|weight))|geburt(?!en)|geboorte|naissance|nacimiento|nascimento|nascita|date of death",
    "dob|d o b|bday|bdate|born|yob|geb dat(?:um)?|f(?:echa)? nac|d(?:ata|t) nasc",
)
_SECRET = _terms(
    "social sec(?:urity)?|national (?:id|insurance)|passport|pasaporte|reisepass|tax (?:payer )?id|steuer id|"
    f"(?:tax|licen[cs]e|card|account|acct|routing|insurance|medical record|nhs|medicare|identity) {_NUMBER}(?![a-z])|"
    "(?:karten|konto|steuer|ausweis|person|versicherungs) nummer|drivers? (?:s )?licen[cs]e|licen[cs]e plate|"
    "codice fiscale|securite sociale|aadhaa?r|bank account|sort code|"
    "num(?:ero)? (?:de )?(?:carte|tarjeta|cartao|cuenta)|"
    "pass(?:word|wort|wd|phrase|code)|kennwort|contrasena|mot de passe|wachtwoord|secret(?!ar)|credential|"
    "(?:api|access|private|auth|signing|encryption|licen[cs]e|ssh) key|"
    "(?:api|access|auth|refresh|session|bearer) token(?!s)|salar(?:y|io|is)|salaire|gehalt|stipendio|sueldo",
    f"ssn|s s n|iban|cvv|cvc|cpf|dni|nif|nino|bsn|pesel|curp|mrn|itin|imei|pwd|pw|senha|jwt|otp|(?:cc|id) {_NUMBER}",
)
# These also begin the names of plain figures, such as phone_sales, so in a number's name nothing else may follow.
_CONTACT = _terms(
    "(?<!i)(?<!head)(?<!smart)(?<!micro)phone|telefo+n[oe]?|msisdn|whatsapp|(?:credit|debit) card|kreditkarte|"
    f"ip addr(?:ess)?|(?:mobile|cell|handy|contact|mob|ph) {_NUMBER}",
    "tel|fax|mobile|cell|celular|movil|handy|ip|ipv|token|pin|pan|tin|sin|card|cc|patient|paciente|contact|"
    "(?:wage|(?:annual|monthly|household|base|gross|hourly|net) pay|(?:annual|monthly|household|personal) income|"
    "compensation|lohn)(?: (?:amount|usd|eur|gbp|cents))?",
)
_TEXT = _terms(
    "e mail|courriel|correo|ad+res+e?|direccion|endereco|indirizzo|anschrift|street|strasse|cookie|diagnos[ie]s|"
    "apellido|cognome|sobrenome|prenom|(?:voor|achter)naam",
    "mail|addr|login|nom|nome|nombre|naam|salt|authorization",
)
_PERSON = re.compile(
    r"(?:\b(?:customer|client|cliente|kunde|user|member|employee|person|(?<!user )agent|assignee|owner|author|manager|"
    r"rep|salesperson|driver|doctor|physician|nurse|student|teacher|passenger|guest|cashier|reviewer|approver|"
    r"recipient|sender|beneficiary|cardholder|mitarbeiter)|(?:ed by|assigned to))$"
)
_NAME = re.compile(r"(\w*?) ?names?\b")
# A name is taken to be a person's unless it is plainly a thing's.
_THINGS = re.compile(
    "airline|airport|app|brand|browser|campaign|carrier|category|channel|city|class|country|county|currency|day|"
    "department|device|event|experiment|feature|group|host|item|job|market|method|metric|model|month|os|page|plan|"
    "platform|product|provider|region|screen|segment|service|site|source|stage|state|station|status|step|store|table|"
    "team|tier|type|warehouse"
)
# What is said of personal data is not itself personal: email_status, has_phone, median_salary.
_ABOUT = re.compile(
    "count|cnt|total|rate|ratio|share|pct|percent|length|len|type|kind|status|state|flag|verified|valid|confirmed|"
    "provider|domain|brand|network|country|region|city|currency|source|channel|method|category|version|model|os|carrier|"
    "campaign|template|event|opt|optin|consent|enabled|required|attempts|resets?|strength|scope|at|time|timestamp|ts"
)
_SUMMARY = re.compile(r"(?:has|is|count|avg|average|mean|median|pct|share) |(?:n|num|total) (?:of )?\w+s$")
_FIGURE = re.compile(
    "id|key|order|invoice|sku|ean|gtin|upc|isbn|seq|amount|amt|price|cost|value|revenue|sales|balance|cents|cap|gdp|"
    "population|people|count|total|sum|volume|views|bytes|size|time|timestamp|ts|at|epoch|date|ms|us|ns|duration"
)


@lru_cache(maxsize=20_000)
def words_of(name: str) -> str:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[\W_\d]+", " ", plain).casefold().split())


@lru_cache(maxsize=20_000)
def sounds_personal(name: str, kind: str) -> bool:
    words = words_of(name)
    if kind == "boolean" or _SUMMARY.match(words):
        return False
    if kind in TIMES:  # password_changed_at is no password
        return bool(re.search(_BIRTH, words))
    is_number = kind in NUMBERS
    for terms in (_BIRTH, _SECRET, _CONTACT, *([] if is_number else [_TEXT])):
        for found in re.finditer(terms, words):
            rest = words[found.end() :]
            if is_number and terms is _CONTACT:
                is_id = found[0].endswith(("card", "contact", "cell", "token", "pin")) and rest.strip() == "id"
                if re.fullmatch(f"(?: ?(?:{_FILLER}))*", rest) and not is_id:
                    return True
            elif not any(map(_ABOUT.fullmatch, rest.split())):
                return True
    if is_number:
        return False
    return bool(_PERSON.search(words)) or any(not _THINGS.fullmatch(each[1]) for each in _NAME.finditer(words))


def names_a_thing(name: str) -> bool:
    """Brands and stations are often called after people."""
    return any(map(_THINGS.fullmatch, words_of(name).split()))


def names_a_figure(name: str) -> bool:
    """An id, an amount or a time may have as many digits as a phone number."""
    return any(map(_FIGURE.fullmatch, words_of(name).split()))
