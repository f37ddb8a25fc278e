"""Steps through the parts of Databricks SQL that surround a query, which no parsing library knows."""

import re
from typing import Self

from airflow_lakeflow_triggers.errors import LakeflowError

_TOKEN = re.compile(
    r"""
    (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<text> [rR]'[^']*' | [rR]"[^"]*" | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | (?P<quoted> `(?:``|[^`])*` )
    | (?P<word> \w+ )
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)


def without_comments(sql: str) -> str:
    """Return SQL whose comments are blanked out, so that all else keeps its line."""
    return _TOKEN.sub(lambda token: re.sub(r".", " ", token[0]) if token["comment"] else token[0], sql)


class Tokens:
    """
    A position in some SQL.

    :ivar position: The number of tokens that have been taken.
    """

    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.position = 0
        self._tokens = [token for token in _TOKEN.finditer(sql) if not token["comment"]]

    def __bool__(self) -> bool:
        return self.position < len(self._tokens)

    @property
    def offset(self) -> int:
        """Where the next token begins."""
        return self._tokens[self.position].start() if self else len(self.sql)

    @property
    def rest(self) -> str:
        """The text that has not been taken."""
        return self.sql[self.offset :]

    def at(self, *phrases: str) -> str | None:
        """Return the first of these phrases, in capitals with a space between tokens, that comes next."""
        for phrase in phrases:
            words = phrase.split()
            following = self._tokens[self.position : self.position + len(words)]
            if [token[0].upper() for token in following] == words:
                return phrase
        return None

    def take(self, *phrases: str) -> str | None:
        """Pass the first of these phrases that comes next, and return it."""
        if phrase := self.at(*phrases):
            self.position += len(phrase.split())
        return phrase

    def expect(self, *phrases: str) -> str:
        """Pass one of these phrases, or raise."""
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected(" or ".join(phrases))

    def unexpected(self, wanted: str) -> LakeflowError:
        """Return the error for finding something else than what is wanted."""
        found = f'"{self._tokens[self.position][0]}"' if self else "the end"
        return LakeflowError(f"{wanted} is expected, but there is {found}. Correct the SQL.")

    def take_any(self) -> str:
        """Pass one token, and return it."""
        if not self:
            raise self.unexpected("more")
        self.position += 1
        return self._tokens[self.position - 1][0]

    def take_name(self) -> list[str]:
        """Pass a dotted name, and return its parts."""
        token = self._tokens[self.position] if self else None
        if not token or token.lastgroup not in ("word", "quoted"):
            raise self.unexpected("a name")
        self.position += 1
        part = token["word"] or token["quoted"][1:-1].replace("``", "`")
        return [part, *self.take_name()] if self.take(".") else [part]

    def take_brackets(self) -> Self:
        """Pass a pair of round brackets, and return what is between them."""
        self.expect("(")
        inside = self.take_until(")")
        self.expect(")")
        return inside

    def take_until(self, *phrases: str) -> Self:
        """Pass all up to the end, or up to one of these phrases outside brackets, and return it."""
        start = self.offset
        while self and not self.at(*phrases):
            if self.at("("):
                self.take_brackets()
            elif self.take("ARRAY <", "MAP <", "STRUCT <"):
                self.take_until(">")
                self.take(">")
            else:
                self.position += 1
        return type(self)(self.sql[start : self.offset])

    def take_list(self) -> list[Self]:
        """Pass a list in round brackets, and return its items."""
        inside, items = self.take_brackets(), []
        while inside:
            items.append(inside.take_until(","))
            inside.take(",")
        return items
