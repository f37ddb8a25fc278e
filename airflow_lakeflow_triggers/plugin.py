"""The Airflow plugin. Every task of every DAG loads it, so it imports nothing until it is asked for."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_lakeflow_triggers import timetables
from airflow_lakeflow_triggers.timetables import completion_listener, ledger_listener, listener
from airflow_lakeflow_triggers.ui.middleware import PageMiddleware


async def _page(scope: Any, receive: Any, send: Any) -> None:
    # Every Airflow process loads plugins, and only the API server should pay for the web stack.
    from airflow_lakeflow_triggers.ui.app import app

    await app(scope, receive, send)


class LakeflowPlugin(AirflowPlugin):
    """Registers the timetables, the listeners that they need, and the status page."""

    name = "lakeflow"
    listeners = [listener, ledger_listener, completion_listener]
    fastapi_apps = [{"name": "Lakeflow", "app": _page, "url_prefix": "/lakeflow"}]
    fastapi_root_middlewares = [{"name": "Lakeflow", "middleware": PageMiddleware}]
    external_views = [
        {
            "name": "Lakeflow",
            "href": "lakeflow/",
            "url_route": "lakeflow",
            "destination": "nav",
            "category": "browse",
        },
        {
            "name": "What it watches",
            "href": "lakeflow/assets/{ASSET_ID}",
            "url_route": "lakeflow-asset",
            "destination": "asset",
            "applies_to": {"group": ["lakeflow"]},
        },
    ]

    @property
    def timetables(self) -> list[Any]:  # type: ignore[override]
        """The timetables that Airflow may deserialise."""
        return [getattr(timetables, name) for name in timetables.__all__]
