"""Turns a template into a response. Users' text stays text: all is escaped, and only our own script may run."""

from datetime import datetime
from functools import partial
from http import HTTPStatus
from secrets import token_urlsafe
from typing import Any
from urllib.parse import quote, urlencode

from airflow.api_fastapi.app import API_ROOT_PATH
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_lakeflow_triggers.calendars.words import ago, counted, listing
from airflow_lakeflow_triggers.internals.ledger_runs import name_of
from airflow_lakeflow_triggers.internals.problems import KINDS
from airflow_lakeflow_triggers.internals.window_overview import tally

_POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'self'"
)


def airflow_url(*path: object, **query: object) -> str:
    """Return the address of one of Airflow's pages, below any prefix. Empty parameters are left out."""
    segments = "/".join(map(partial(quote, safe=""), map(str, path)))
    parameters = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{API_ROOT_PATH.rstrip('/')}/{segments}?{parameters}".removesuffix("?")


def page_url(*path: object, **query: object) -> str:
    """Return the address of one of our own."""
    return airflow_url("lakeflow", *(path or [""]), **query)


def _iso(moment: datetime | str) -> str:
    return moment if isinstance(moment, str) else moment.isoformat()


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    ago=ago, counted=counted, iso=_iso, listing=listing, name_of=name_of, tally=tally, number="{:,}".format
)
_templates.globals.update(airflow_url=airflow_url, page_url=page_url, KINDS=KINDS)


def render(template: str, status: int = HTTPStatus.OK, **values: Any) -> HTMLResponse:
    """Fill in a template."""
    nonce = token_urlsafe()
    text = _templates.get_template(template).render(**values, nonce=nonce)
    return HTMLResponse(
        text.encode(errors="backslashreplace"),  # A file's name need not be text.
        status,
        headers={"Content-Security-Policy": _POLICY.format(nonce), "Cache-Control": "no-store"},
    )
