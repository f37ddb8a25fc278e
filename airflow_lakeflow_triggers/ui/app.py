"""Serves the status page, to those who have logged in, for the DAGs that they may read."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.ui import actions, dag_view, overview_view
from airflow_lakeflow_triggers.ui.access import LoginError
from airflow_lakeflow_triggers.ui.rendering import render

# Plugin routes are open to all unless they ask for a user, and FastAPI's own pages would not.
app = FastAPI(openapi_url=None)
for module in (overview_view, dag_view, actions):
    app.include_router(module.router)


@app.exception_handler(LoginError)
def ask_to_log_in(request: Request, error: LoginError) -> HTMLResponse:
    """Point someone who has not logged in to where they can."""
    return render("login.html", HTTPStatus.UNAUTHORIZED)


@app.exception_handler(HTTPException)
def refuse(request: Request, error: HTTPException) -> HTMLResponse:
    """Say why something is not shown, or was not done."""
    return _refusal(request, error.status_code, error.detail)


@app.exception_handler(LakeflowError)
def explain(request: Request, error: LakeflowError) -> HTMLResponse:
    """Show one of this package's errors, which has no secret in it."""
    return _refusal(request, HTTPStatus.BAD_REQUEST, str(error))


@app.exception_handler(RequestValidationError)
def correct(request: Request, error: RequestValidationError) -> HTMLResponse:
    """Name the part of an address or a form that is wrong."""
    first = error.errors()[0]
    return _refusal(request, HTTPStatus.BAD_REQUEST, f'"{first["loc"][-1]}" is not right. {first["msg"]}.')


def _refusal(request: Request, status: int, message: str) -> HTMLResponse:
    dag_id = None if status == HTTPStatus.NOT_FOUND else request.path_params.get("dag_id")
    return render("refusal.html", status, message=message[:1].upper() + message[1:], dag_id=dag_id)
