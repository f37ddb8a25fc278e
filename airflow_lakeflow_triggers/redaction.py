"""
Takes secrets out of a message.

Libraries seldom repeat a secret as it was given. They encode it, escape it or quote a part of it. So each
secret is spelt in every common way, and any stretch of a message that also occurs in a spelling is masked.
"""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

# Less of a secret than this could be an ordinary word, and masking that would give it away.
_SHORTEST_SECRET = 5
_SHORTEST_PART = 12

_SECRET_NAME = re.compile(
    r"pass|pwd|secret|token|key|^sig|credential|auth_header|authorization|connection_?string|dsn|prox", re.I
)
_POINTER_NAME = re.compile(r"(file|file_?name|path|dir|uri|url|endpoint|type|name)$", re.I)
_KEY_ARMOUR = re.compile(r"-----[A-Z ]+-----")
_SETTING = re.compile(r"(?:^|[;&?])\s*(\w+)=([^;&]+)")
_URL_PASSWORD = re.compile(r"://[^/\s:]*:(\S+)@")
_URL_TOKEN = re.compile(r"(?<=/)[A-Za-z0-9]{20,}")  # As a webhook has in its path.

# These are secrets by their place, whether or not a connection has them.
_SECRET_PLACES = re.compile(
    r"""
      ://(?P<login>[^/\s:@\[]*:(?!\d+/)[^\s@]{1,2000})@
    | https?://(?P<token>[^/\s@]+)@
    | [\w/]\?(?P<query>[\w%.-]+=[^\s"')]*)
    | (?:password|pwd|AccountKey|SharedAccessKey|SharedAccessSignature)=(?P<setting>[^\s;"')]+)
    | \b(?:Bearer|Basic)\ (?P<header>[\w.+/~-]{16,}=*)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """
    Return a message with its secrets masked.

    :param secrets: Passwords and keys, or what holds them: a connection's extra, a connection string or a URL.
    """
    hidden = bytearray(len(text))
    for start, end in _secret_spans(text, frozenset(secrets)):
        hidden[start:end] = b"x" * (end - start)
    kept, position = [], 0
    for run in re.finditer(b"x+", hidden):
        kept.append(text[position : run.start()])
        position = run.end()
    return MASK.join([*kept, text[position:]])


def _secret_spans(text: str, secrets: frozenset[str]) -> Iterator[tuple[int, int]]:
    for match in _SECRET_PLACES.finditer(text):
        yield match.span(match.lastgroup or 0)
    for length, pieces in _pieces_by_length(secrets).items():
        for start in range(len(text) - length + 1):
            if text[start : start + length].lower() in pieces:
                yield start, start + length


@lru_cache(maxsize=1)
def _pieces_by_length(secrets: frozenset[str]) -> dict[int, set[str]]:
    """Return every short spelling of a secret, and every stretch of a long one."""
    pieces: dict[int, set[str]] = {}
    for secret in _bare_secrets(secrets):
        for spelling in _spellings(secret):
            length = min(len(spelling), _SHORTEST_PART)
            starts = range(len(spelling) - length + 1)
            pieces.setdefault(length, set()).update(spelling[at : at + length].lower() for at in starts)
    return pieces


def _bare_secrets(given: frozenset[str]) -> set[str]:
    """Take the secrets out of what holds them. The hosts and regions beside them belong in a message."""
    harmless = {"false", "False"}  # As in no_host_key_check.
    secrets: set[str] = set()
    pending = list(given)
    while pending:
        text = pending.pop()
        settings = _settings_in(text)
        if settings is None:
            secrets.update(line.strip() for line in _KEY_ARMOUR.sub("\n", text).splitlines())
            continue
        # Airflow also lists each line of an extra as a secret, and the path of a key's file.
        harmless.update(line.strip() for line in text.splitlines())
        for name, value in settings:
            if _settings_in(value) is not None:
                pending.append(value)
            elif _POINTER_NAME.search(name) and value.startswith("/"):
                harmless.add(value)
            elif _SECRET_NAME.search(name) and not _POINTER_NAME.search(name):
                pending.append(value)
    return {secret for secret in secrets - harmless if len(secret) >= _SHORTEST_SECRET}


def _settings_in(text: str) -> list[tuple[str, str]] | None:
    """Return the names and values in a JSON object, a URL or a connection string. Other text has none."""
    if text.lstrip().startswith("{"):
        try:
            return list(_leaves("", json.loads(text)))
        except ValueError:
            return None
    settings = _SETTING.findall(text)
    if re.match(r"[\w+]+://", text):
        return [
            *settings,
            *(("secret", each) for each in _URL_PASSWORD.findall(text) + _URL_TOKEN.findall(text)),
        ]
    is_connection_string = len(settings) > 1 and any(_SECRET_NAME.search(name) for name, _ in settings)
    return settings if is_connection_string else None


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _leaves(inner_name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(name, inner)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="backslashreplace")
    spellings = {
        secret,
        " ".join(secret.split()),
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        unquote(secret),
        repr(secret)[1:-1],
        repr(secret + '"')[1:-2],  # Beside a double quote, repr escapes single ones.
        repr(raw)[2:-1],
        json.dumps(secret)[1:-1],
        html.escape(secret),
        html.escape(secret, quote=False),
        raw.hex(),
    }
    # Base64 takes three bytes at a time, so a secret within longer text has one of three spellings.
    for offset in range(3):
        encoded = b64encode(bytes(offset) + raw).decode()
        own = encoded[(0, 2, 3)[offset] : (offset + len(raw)) * 4 // 3]
        spellings |= {own, own.replace("+", "-").replace("/", "_")}
    return {each for each in spellings if len(each) >= _SHORTEST_SECRET}
