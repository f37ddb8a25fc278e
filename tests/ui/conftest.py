"""The page's routes, in this process, on a real metadata database. The login and the heartbeats are fakes."""

import html
import re
from datetime import timedelta

import pytest
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.jobs.job import Job
from airflow.models.trigger import Trigger
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from sqlalchemy import delete, update

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.ui import access
from airflow_lakeflow_triggers.ui.app import app
from tests.internals.conftest import (  # noqa: F401
    any_metadata,
    folder,
    metadata,
    migrated,
    mysql_metadata,
    mysql_url,
    postgres_metadata,
    postgres_url,
    triggerer,
)
from tests.ui.choosy import Choosy

ROLES = {"admin": "admin", "owner": "user", "reader": "viewer"}


class Site:
    def __init__(self, database):
        self.metadata = database
        server = FastAPI()
        server.mount("/lakeflow", app)
        self.client = TestClient(server)

    def beat(self, components=("Scheduler", "Triggerer", "DagProcessor")):
        """Have only these components be alive, and the triggerer hold every trigger."""
        with self.metadata.session() as session:
            session.execute(delete(Job))
            for name in components:
                job = Job(job_type=f"{name}Job")
                job.state, job.latest_heartbeat = "running", utc_now() + timedelta(hours=1)
                session.add(job)
                session.flush()
                if name == "Triggerer":
                    session.execute(update(Trigger).values(triggerer_id=job.id))

    def get(self, path="", user="admin", **query):
        return self.client.get(f"/lakeflow/{path}", params=query, headers={"user": user})

    def text(self, path="", user="admin", part="main", **query):
        """What a reader sees of one element."""
        response = self.get(path, user, **query)
        assert response.status_code == 200, self.words(response)
        return self.words(response, part)

    def words(self, response, part="main"):
        body = response.text.partition("<body>")[2]
        inner = re.search(rf"<{part}\b[^>]*>(.*)</{part}>", body, re.DOTALL)[1]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", inner.replace("</td>", " "))).split())

    def form(self, path, user="admin", **query):
        """The address and the fields of the form that a page offers."""
        found = re.search(
            r'method="post" action="(.*?)">.*?value="(.*?)"', self.get(path, user, **query).text, re.DOTALL
        )
        return html.unescape(found[1]), {"ticket": found[2]}

    def post(self, url, fields, user="admin"):
        return self.client.post(url, data=fields, headers={"user": user})


@pytest.fixture
def site(any_metadata, monkeypatch):  # noqa: F811
    def user_in_header(request: Request):
        name = request.headers["user"]
        return SimpleAuthManagerUser(username=name, role=ROLES[name])

    monkeypatch.setattr(access, "get_auth_manager", Choosy)
    monkeypatch.setitem(app.dependency_overrides, access._logged_in, user_in_header)
    site = Site(any_metadata)
    site.beat()
    return site
