"""Serves the status page, to those who have logged in, for the DAGs that they may read."""

from functools import partial
from secrets import token_urlsafe
from urllib.parse import quote

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.utils.session import create_session
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from airflow_lakeflow_triggers.calendars.words import ago
from airflow_lakeflow_triggers.internals.overview import BROKEN, overview
from airflow_lakeflow_triggers.internals.window_overview import describe_wait, tally

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{}'; frame-ancestors 'self'"

_templates = Environment(
    loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters.update(ago=ago, tally=tally, wait=describe_wait, segment=partial(quote, safe=""))

# Plugin routes are open to all unless they ask for a user, and FastAPI's own pages would not.
app = FastAPI(openapi_url=None)


@app.get("/")
def page(user: GetUserDep) -> HTMLResponse:
    """Show every watcher and window DAG."""
    readable = get_auth_manager().get_authorized_dag_ids(user=user)
    with create_session() as session:
        found = overview(session, readable)
    broken = sum(each["state"] in BROKEN for kind in found.values() for each in kind)
    nonce = token_urlsafe()
    return HTMLResponse(
        _templates.get_template("page.html").render(**found, broken=broken, nonce=nonce),
        headers={"Content-Security-Policy": _POLICY.format(nonce), "Cache-Control": "no-store"},
    )


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> HTMLResponse:
    """Point someone who has not logged in to where they can."""
    return HTMLResponse('<p><a href="../">Log in to Airflow</a>, and come back.</p>', error.status_code)
