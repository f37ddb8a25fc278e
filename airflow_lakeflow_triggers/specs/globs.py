"""
Folders and filters that would never fire.

Each is a slip of habit: a template, a regular expression or a shell's braces where a glob is wanted. One that
no real name can match is refused. One that a name could match, though few do, is only doubted.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from airflow_lakeflow_triggers.errors import DefinitionError

Slips = Sequence[tuple[str, str]]
"""Regular expressions that find a slip, each with what to say of it."""

_TEMPLATE = (r"\{\{|\{%", 'is a template, which only a sensor fills in. Use a glob like "orders_*.csv".')
_PLACEHOLDER = (
    r"\{.*\}|%[YmdH]",
    'is taken letter for letter. For a part that varies, give a pattern with "*".',
)
_SPACE = (r"^\s|\s$", "begins or ends with a space. Remove it, unless the names really have it.")

FOLDER_SLIPS: Slips = (
    _TEMPLATE,
    (r"\*", 'has a wildcard. Give the folder alone, and the rest as pattern="*.csv".'),
)
GLOB_SLIPS: Slips = (
    _TEMPLATE,
    (
        r"\\",
        'has a backslash, but it is a glob, and no regular expression. Write it like "*.csv" or "in/*.csv".',
    ),
    (r"\{[^{}]*,[^{}]*\}", 'has braces, which a glob lacks. Give a list, like ["*.csv", "*.json"].'),
    (
        r"^/|/$|^$|://|(^|/)\.\.?(/|$)|[^/]\*\*|\*\*[^/]",
        'can match nothing. Write it like "*.csv" or "2027/**/*.csv", relative to the folder.',
    ),
)
TEXT_SLIPS: Slips = (_TEMPLATE, (r"\*", "is plain text, not a glob. Give it as pattern."))

FOLDER_DOUBTS: Slips = (
    _PLACEHOLDER,
    _SPACE,
    (r"://.*/.*\[.+\]|^/.*\[.+\]", "is taken letter for letter. Give the part with brackets as pattern."),
    (
        r"(://.*|^)/.*\.(csv|tsv|txt|json|xml|xlsx?|zip|gz)$",
        "looks like a file. Give its folder, and its name as pattern.",
    ),
)
GLOB_DOUBTS: Slips = (
    _PLACEHOLDER,
    _SPACE,
    (r"^\^|\$$|\||\.\+|\]\+", 'looks like a regular expression, but is read as a glob, like "*.csv".'),
    (r"[,;] ?\*", 'is read as one glob. For several, give a list, like ["*.csv", "*.json"].'),
)
TEXT_DOUBTS: Slips = (_PLACEHOLDER,)
PREFIX_DOUBTS: Slips = (
    *TEXT_DOUBTS,
    (r"^/", 'is compared with a path relative to the folder. Remove the first "/".'),
)


def find_slip(text: str, slips: Slips) -> str | None:
    """Say what is amiss with a text, if anything."""
    return next((f'"{text}" {advice}' for slip, advice in slips if re.search(slip, text)), None)


def refuse_slips(text: str, slips: Slips) -> str:
    """Return a text as it is, unless it has one of the slips."""
    if slip := find_slip(text, slips):
        raise DefinitionError(slip)
    return text


def hidden_by(glob: str, ignore: Iterable[str]) -> str | None:
    """Return a glob of ``ignore`` that hides every path that ``glob`` matches, if there is one."""
    # Read as plain text, a wildcard is matched only by a "*", which also matches all that it stands for.
    simple = [each for each in ignore if "?" not in each and "[" not in each]
    return next((each for each in simple for name in glob.split("/") if fnmatchcase(name, each)), None)
