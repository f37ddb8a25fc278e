"""A connection's proxy and certificate settings, as options for deltalake."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from airflow_lakeflow_triggers.hooks.naming import connection_error


class Setting(NamedTuple):
    """A value, and its name in the connection."""

    name: str
    value: Any


def transport_options(
    conn_id: str | None,
    endpoint: str,
    proxies: Mapping[str, str] | None,
    verify: Setting,
    certificate: Setting,
) -> dict[str, str]:
    """Return what deltalake can follow, and refuse the rest by name."""
    options = {"allow_http": "true"}
    if proxy := (proxies or {}).get(urlsplit(endpoint).scheme):
        options["proxy_url"] = proxy if "://" in proxy else f"http://{proxy}"
    if verify.value is False:
        options["allow_invalid_certificates"] = "true"
    elif verify.value not in (None, True, os.environ.get("SSL_CERT_FILE")):
        raise connection_error(
            conn_id,
            f'has a file of certificates as "{verify.name}", and deltalake takes one only from the environment. '
            "Set SSL_CERT_FILE to that path on the workers.",
        )
    if certificate.value:
        raise connection_error(
            conn_id, f'has "{certificate.name}", which deltalake cannot send. Use another connection.'
        )
    return options
