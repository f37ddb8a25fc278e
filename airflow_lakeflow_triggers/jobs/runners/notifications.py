"""Mail and webhooks, through Airflow connections. One that fails is logged, and fails nothing."""

import logging
from html import escape
from typing import Any
from urllib.parse import quote

from airflow.sdk import Connection, Context
from airflow.sdk.configuration import conf

from airflow_lakeflow_triggers.hooks.http import open_http
from airflow_lakeflow_triggers.jobs.model import Event, Runnable, Task
from airflow_lakeflow_triggers.jobs.plan import Plan

_HEADLINES = {
    "on_start": "started",
    "on_success": "succeeded",
    "on_failure": "failed",
    "on_duration_warning_threshold_exceeded": "is running longer than expected",
}
_WEBHOOK_SECONDS = 10

log = logging.getLogger("airflow.task")


def notify(plan: Plan, owner: Runnable, event: Event, context: Context, headline: str | None = None) -> None:
    """Tell those whom a job or a task names for an event."""
    run_id, task_key = context["run_id"], owner.task_key if isinstance(owner, Task) else None
    subject = f'Job "{plan.job.name or plan.key}"' + (f', task "{task_key}"' if task_key else "")
    subject = " ".join(f"{subject} {headline or _HEADLINES[event]}".split())
    # The default is that of Airflow's own mail.
    base_url = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    url = f"{base_url.rstrip('/')}/dags/{quote(plan.dag_id)}/runs/{quote(run_id)}"
    if recipients := owner.emails(event):
        try:
            _mail(plan.settings.connections.smtp, recipients, subject, run_id, url)
        except Exception as error:
            log.error(
                'Cannot send mail through the connection "%s": %s', plan.settings.connections.smtp, error
            )
    body = {
        "event_type": f"jobs.{event}",
        "job": {"job_id": plan.dag_id, "name": plan.job.name or plan.key},
        "run": {"run_id": run_id, "url": url},
        **({"task": {"task_key": task_key}} if task_key else {}),
        # What Slack and Teams show. They read "<" as the start of a link or a mention.
        "text": f"{escape(subject, quote=False)}: {url}",
    }
    for destination in owner.webhooks(event):
        try:
            _call(plan.settings.webhooks[destination], body)
        except Exception as error:
            # Its message would hold the URL, which is often the secret.
            status = getattr(getattr(error, "response", None), "status_code", "")
            log.error('Cannot call the destination "%s": %s %s', destination, type(error).__name__, status)


def _mail(conn_id: str, recipients: tuple[str, ...], subject: str, run_id: str, url: str) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    html = f'<p>{escape(subject)}.</p><p>Run <a href="{escape(url)}">{escape(run_id)}</a></p>'
    with SmtpHook(conn_id) as smtp:
        sender = smtp.from_email or conf.get("email", "from_email", fallback=None)
        smtp.send_email_smtp(to=list(recipients), subject=subject, html_content=html, from_email=sender)


def _call(conn_id: str, body: dict[str, Any]) -> None:
    url, session = open_http(Connection.get(conn_id))
    with session:
        session.post(url, json=body, timeout=_WEBHOOK_SECONDS).raise_for_status()
