"""What the page needs of the API server outside its own routes. Every process imports this, so it is light."""

from typing import Any


class PageMiddleware:
    """Sends ``/lakeflow`` to the page, which is mounted at ``/lakeflow/``. Airflow's UI would take it for its own."""

    def __init__(self, app: Any) -> None:
        from airflow_lakeflow_triggers.internals.described_assets import expect_empty_expressions

        expect_empty_expressions()
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http" or scope["path"].removeprefix(scope.get("root_path", "")) != "/lakeflow":
            await self._app(scope, receive, send)
            return
        from starlette.responses import RedirectResponse

        query = scope["query_string"].decode("latin-1")
        await RedirectResponse(f"lakeflow/?{query}".removesuffix("?"))(scope, receive, send)
