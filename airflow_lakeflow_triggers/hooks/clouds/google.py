"""Google Cloud Storage."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from airflow_lakeflow_triggers.errors import import_extra
from airflow_lakeflow_triggers.hooks.naming import connection_error, name_login
from airflow_lakeflow_triggers.sources.stores.objects import Blob, GcsStore

_FIELDS = "items(name,size,timeCreated,generation),nextPageToken"
_USUAL_ENDPOINT = "https://storage.googleapis.com"
_RETRY_SECONDS = 60


class GcsBucket:
    """One bucket."""

    conn_types = ("google_cloud_platform",)
    starts_at_a_key = True

    def __init__(self, url: str, conn_id: str | None) -> None:
        storage = import_extra("google.cloud.storage", "google")
        self.login, self._conn_id = name_login(conn_id), conn_id
        extra: dict[str, Any] = {}
        if conn_id:
            module = import_extra("airflow.providers.google.common.hooks.base_google", "google")
            hook = module.GoogleBaseHook(conn_id)
            self._credentials, project = hook.get_credentials_and_project_id()
            extra = hook.extras
        else:
            scopes = ["https://www.googleapis.com/auth/devstorage.read_write"]
            self._credentials, project = import_extra("google.auth", "google").default(scopes)
        # The names with a dot are those that the provider's file system reads.
        options = {
            "api_endpoint": extra.get("endpoint_url") or extra.get("gcs.endpoint"),
            "universe_domain": os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or None,
        }
        is_requester_pays = str(extra.get("gcs.requester-pays")).lower() == "true"
        if is_requester_pays and not project:
            raise connection_error(conn_id, 'has "gcs.requester-pays", but no "project" to bill. Give one.')
        self._client = storage.Client(None, self._credentials, client_options=options)
        self._bucket = self._client.bucket(url.split("/")[2], project if is_requester_pays else None)
        self._retry = import_extra("google.cloud.storage.retry", "google").DEFAULT_RETRY.with_timeout(
            _RETRY_SECONDS
        )

    def store(self, prefix: str) -> GcsStore:
        """Return the objects under a prefix."""
        return GcsStore(self, prefix)

    def native(self) -> None:
        """Do without obstore, whose listing has no time but one that a change of storage class moves."""

    def delta_options(self) -> dict[str, str]:
        """Return the same identity as options for deltalake."""
        if self._bucket.user_project:
            raise connection_error(
                self._conn_id,
                'has "gcs.requester-pays", which deltalake cannot send. Use another connection.',
            )
        if not self._credentials.valid:
            self._credentials.refresh(import_extra("google.auth.transport.requests", "google").Request())
        token, endpoint = self._credentials.token, self._client.api_endpoint
        place = {} if endpoint == _USUAL_ENDPOINT else {"google_base_url": endpoint, "allow_http": "true"}
        return place | ({"google_bearer_token": token} if token else {"google_skip_signature": "true"})

    def list(self, prefix: str, start_after: str | None) -> Iterator[Blob]:
        found = self._bucket.list_blobs(
            prefix=prefix, start_offset=start_after, fields=_FIELDS, retry=self._retry
        )
        # The SDK's own objects would take most of a listing's CPU.
        found.item_to_value = lambda _, fields: _describe(fields)
        yield from found

    def head(self, key: str) -> Blob | None:
        found = self._bucket.get_blob(key, retry=self._retry)
        return found and Blob(found.name, found.size, found.time_created, str(found.generation))

    def read(self, key: str) -> bytes:
        return bytes(self._bucket.blob(key).download_as_bytes(retry=self._retry))


def _describe(fields: dict[str, str]) -> Blob:
    # An upload makes a new generation. A change of metadata or storage class moves only "updated" and the etag.
    created = datetime.fromisoformat(fields["timeCreated"])
    return Blob(fields["name"], int(fields["size"]), created, str(fields["generation"]))
