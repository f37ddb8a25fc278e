"""Pipelines that are still in Azure Data Factory, through an ``azure_data_factory`` connection."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from airflow.sdk import Connection

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import import_extra
from airflow_lakeflow_triggers.hooks.remote import RefusedError, Remote, Status, UnansweredError, failure

_ENDED = {"Succeeded": True, "Failed": False, "Cancelled": False}

# Where each cloud signs in, and its resource manager.
_CLOUDS = {
    "AzurePublicCloud": ("login.microsoftonline.com", "https://management.azure.com"),
    "AzureUSGovernment": ("login.microsoftonline.us", "https://management.usgovcloudapi.net"),
    "AzureChinaCloud": ("login.chinacloudapi.cn", "https://management.chinacloudapi.cn"),
}

# A request that was not answered is taken to have failed if its run is not listed by then.
_LISTED_WITHIN = timedelta(minutes=1)
_LOOK_EVERY_SECONDS = 5
# A run that began outside these bounds of a request is another's.
_CLOCKS_DIFFER_BY, _BEGINS_WITHIN = timedelta(seconds=5), timedelta(minutes=10)


def settings_of(connection: Connection) -> dict[str, Any]:
    """Return the extras that are set, under the names that they have without the provider's old prefix."""
    extras = connection.extra_dejson.items()
    return {name.removeprefix("extra__azure_data_factory__"): value for name, value in extras if value}


class PipelineRuns(Remote):
    """Runs of one factory's pipelines. The connection names the factory, unless these arguments do."""

    def __init__(self, conn_id: str, resource_group: str | None = None, factory: str | None = None) -> None:
        self._name = f'Azure Data Factory (connection "{conn_id}")'
        connection = Connection.get(conn_id)
        settings = settings_of(connection)
        self._where = (
            resource_group or settings.get("resource_group_name"),
            factory or settings.get("factory_name"),
        )
        try:
            if not all(self._where):
                raise ValueError("it names no factory. Set factory.name and resource_group in lakeflow.yml.")
            self._client = _client(connection, settings)
        except ValueError as error:
            raise RefusedError(f"{self._name} cannot be used: {error}") from None

    def submit(self, request: dict[str, Any], token: str) -> str:
        with self._explaining():
            create = self._client.pipelines.create_run
            return str(create(*self._where, request["pipeline"], parameters=request["parameters"]).run_id)

    def find(self, request: dict[str, Any], asked_at: datetime, others: Collection[str]) -> str | None:
        """ADF takes no token, so a run is known by its pipeline, its parameters and when it began."""
        while True:
            is_last_look = utc_now() >= asked_at + _LISTED_WITHIN
            try:
                runs = list(self._runs_since(request["pipeline"], asked_at - _CLOCKS_DIFFER_BY))
            except RefusedError as error:
                raise UnansweredError(f"A run may have started, but runs cannot be listed. {error}") from None
            found = [run for run in runs if run.run_id not in others and _answers(run, request, asked_at)]
            if found:
                return str(min(found, key=_began).run_id)
            if is_last_look:
                return None
            time.sleep(_LOOK_EVERY_SECONDS)

    def _runs_since(self, pipeline: str, since: datetime) -> Iterator[Any]:
        models = import_extra("azure.mgmt.datafactory.models", "azure")
        query = models.RunFilterParameters(
            last_updated_after=since,
            last_updated_before=utc_now() + timedelta(hours=1),
            filters=[
                models.RunQueryFilter(operand="PipelineName", operator="Equals", values_property=[pipeline])
            ],
        )
        while True:
            with self._explaining():
                page = self._client.pipeline_runs.query_by_factory(*self._where, query)
            yield from page.value
            if not page.continuation_token:
                return
            query.continuation_token = page.continuation_token

    def status(self, run_id: str) -> Status:
        with self._explaining():
            run = self._client.pipeline_runs.get(*self._where, run_id)
        url = f"https://adf.azure.com/monitoring/pipelineruns/{quote(run_id)}"
        return Status(_ENDED.get(run.status), f"{run.status} {run.message or ''}".strip(), url)

    def cancel(self, run_id: str) -> None:
        with self._explaining():
            self._client.pipeline_runs.cancel(*self._where, run_id, is_recursive=True)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from azure.core.exceptions import AzureError, ClientAuthenticationError

        try:
            yield
        except ClientAuthenticationError as error:
            raise failure(self._name, error.message, 401, {}) from None
        except AzureError as error:
            reply = getattr(error, "response", None)
            if reply is None:
                raise failure(self._name, error.message, None, {}) from None
            raise failure(self._name, error.message, reply.status_code, reply.headers) from None


def _client(connection: Connection, settings: dict[str, Any]) -> Any:
    """Return the SDK's client. The provider's hook would drop the connection's cloud, and some identities."""
    sdk = import_extra("azure.mgmt.datafactory", "azure")
    if "subscriptionId" not in settings:
        raise ValueError("it names no subscription. Add subscriptionId to its extra.")
    cloud = settings.get("cloud_environment")
    if cloud and cloud not in _CLOUDS:
        raise ValueError(f"its cloud_environment is not known. Use one of: {', '.join(_CLOUDS)}.")
    authority, manager = _CLOUDS[cloud] if cloud else (None, None)
    manager = settings.get("resource_manager_url", manager)
    endpoint = (
        {"base_url": manager, "credential_scopes": [f"{manager.rstrip('/')}/.default"]} if manager else {}
    )
    credential = _credential(connection, settings, settings.get("authority", authority))
    # The SDK would repeat a request that starts a run.
    return sdk.DataFactoryManagementClient(credential, settings["subscriptionId"], retry_total=0, **endpoint)


def _credential(connection: Connection, settings: dict[str, Any], authority: str | None) -> Any:
    identity = import_extra("azure.identity", "azure")
    for name in ("key_path", "key_json"):
        if name in settings:
            raise ValueError(f"{name} is not supported. Give a client id and a secret instead.")
    # Azure's public directory knows nothing of a private authority.
    options = (
        {"authority": authority, "disable_instance_discovery": "authority" in settings} if authority else {}
    )
    if connection.login or connection.password:
        if not (connection.login and connection.password and "tenantId" in settings):
            raise ValueError(
                "a service principal needs a client id, a secret and tenantId. "
                "For a managed identity, give only managed_identity_client_id."
            )
        return identity.ClientSecretCredential(
            settings["tenantId"], connection.login, connection.password, **options
        )
    if "managed_identity_client_id" in settings:
        options["managed_identity_client_id"] = settings["managed_identity_client_id"]
    if tenant := settings.get("workload_identity_tenant_id"):
        options.update(workload_identity_tenant_id=tenant, additionally_allowed_tenants=[tenant])
    return identity.DefaultAzureCredential(**options)


def _began(run: Any) -> datetime:
    began: datetime = run.run_start or run.last_updated  # A queued run has no start.
    return began


def _answers(run: Any, request: dict[str, Any], asked_at: datetime) -> bool:
    """Return whether a run is what a request asked for. ADF calls every run that its API starts manual."""
    if run.invoked_by and "Manual" not in (run.invoked_by.name, run.invoked_by.invoked_by_type):
        return False
    if not asked_at - _CLOCKS_DIFFER_BY <= _began(run) <= asked_at + _BEGINS_WITHIN:
        return False
    shown = {name.lower(): text for name, text in (run.parameters or {}).items()}
    sent = request["parameters"].items()
    return all(_shows(shown[name.lower()], value) for name, value in sent if name.lower() in shown)


def _shows(text: str | None, value: Any) -> bool:
    """Return whether a run's text for a parameter stands for a value. A secret's is a row of stars."""
    if text == value or value is None or "*****" in str(text):
        return True
    return bool(_parsed(text) == _parsed(value))


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value
