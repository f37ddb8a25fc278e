"""The calls that the Databricks provider's hook has no public method for."""

from typing import Any


def api_get(hook: Any, path: str, query: dict[str, Any]) -> dict[str, Any]:
    """Return the reply to a GET below ``/api/``. The hook brings its sign-in, its proxies and its retries."""
    return dict(hook._do_api_call(("GET", path), query))
