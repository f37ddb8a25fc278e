"""A requests session that keeps to a connection's settings. Importing requests is left until one is needed."""

from typing import Any

from requests import PreparedRequest, Response, Session


class ConnectionSession(Session):
    """
    Sends every request with a connection's options and headers.

    :param options: Arguments for each request. As a session's attributes, the environment would override them.
    """

    def __init__(self, options: dict[str, Any], headers: dict[str, str]) -> None:
        super().__init__()
        self._options = options
        self._own_headers = list(headers)
        self.headers.update(headers)

    def request(self, *args: Any, **kwargs: Any) -> Response:
        return super().request(*args, **kwargs | self._options)

    def rebuild_auth(self, prepared_request: PreparedRequest, response: Response) -> None:
        # A header may hold a key. requests keeps only Authorization from a redirect to another host.
        if self.should_strip_auth(response.request.url or "", prepared_request.url or ""):
            for name in self._own_headers:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)
