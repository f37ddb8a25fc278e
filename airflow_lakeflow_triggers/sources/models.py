"""An MLflow model registry, through its REST API, which Unity Catalog also speaks."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Details, Poll, Position
from airflow_lakeflow_triggers.sources.failures import failing_to
from airflow_lakeflow_triggers.sources.opening import Connections, Get, Opening
from airflow_lakeflow_triggers.sources.stores.base import EPOCH, from_milliseconds
from airflow_lakeflow_triggers.specs.models import ModelUpdate

_REQUEST_SECONDS = 60
_STARTED = ""
_VERSION = 2
_PAGE = 1000

Item = tuple[str, Position, Details, datetime | None]


class ModelSource:
    """Reports ``{kind, full_name}``, with ``version`` and ``alias_name`` where they apply."""

    def __init__(self, specs: Sequence[ModelUpdate], get: Get) -> None:
        self._specs = specs
        self._spec = specs[0]
        self._get = get

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        models, is_first = self._models(), self._is_first_look(cursor)
        passed: dict[str, Position] = {_STARTED: _VERSION} if is_first else {}
        changes, present = [], set()
        for model in models:
            for key, position, details, at in self._items(model):
                present.add(key)
                if cursor.get(key) == position:
                    continue
                is_old = is_first and (at <= since if at else since != BEGINNING)
                wanted_by = frozenset(spec.key for spec in self._specs if _wants(spec, details))
                if is_old or not wanted_by:
                    passed[key] = position
                else:
                    changes.append(
                        Change(key, position, {"kind": self._spec.condition, **details}, at, wanted_by)
                    )
        if self._spec.condition == "MODEL_ALIAS_SET":
            # Only of models that were seen: a page can skip one, whose aliases would then fire again.
            names = {model["name"] for model in models}
            passed |= {key: None for key in cursor if key not in present and key.partition("@")[2] in names}
        return Poll(
            sorted(changes, key=lambda each: each.at or EPOCH),
            passed,
            missing=not models and bool(self._spec.model),
        )

    def _is_first_look(self, cursor: Cursor) -> bool:
        # In format 1, a schema written with capitals matched nothing, so it has no baseline.
        model = self._spec.model
        has_seen_nothing = len(cursor) == 1 and cursor.get(_STARTED) == 1
        return _STARTED not in cursor or (has_seen_nothing and model.count(".") == 1 and not model.islower())

    def _models(self) -> list[dict[str, Any]]:
        wanted = self._spec.model
        # A schema's name has one dot, which Unity Catalog refuses as a model's.
        if wanted and wanted.count(".") != 1:
            found = self._get("registered-models/get", {"name": wanted})
            return [found["registered_model"]] if found else []
        every = self._pages("registered-models/search", "registered_models", {})
        # Unity Catalog takes a name in any case, and gives it back in lower case.
        prefix = f"{wanted.lower()}." if wanted else ""
        return [each for each in every if f"{each['name'].lower()}.".startswith(prefix)]

    def _items(self, model: dict[str, Any]) -> Iterator[Item]:
        name = model["name"]
        if self._spec.condition == "MODEL_CREATED":
            yield name, int(model["creation_timestamp"]), {"full_name": name}, _created(model)
        elif self._spec.condition == "MODEL_ALIAS_SET":
            # A search may leave aliases out.
            whole = (
                model
                if "aliases" in model
                else (self._get("registered-models/get", {"name": name}) or {}).get("registered_model", {})
            )
            for each in whole.get("aliases", ()):
                version = int(each["version"])
                yield (
                    f"{each['alias']}@{name}",
                    [version, int(model["creation_timestamp"])],
                    {"full_name": name, "version": version, "alias_name": each["alias"]},
                    None,
                )
        else:
            for each in self._pages(
                "model-versions/search", "model_versions", {"filter": f"name={_quoted(name)}"}
            ):
                if each.get("status") == "READY":
                    details = {"full_name": name, "version": int(each["version"])}
                    yield (
                        f"{each['version']}/{name}",
                        int(each["creation_timestamp"]),
                        details,
                        _created(each),
                    )

    def _pages(self, endpoint: str, field: str, query: dict[str, Any]) -> Iterator[dict[str, Any]]:
        page: dict[str, Any] = {}
        while True:
            reply = self._get(endpoint, {**query, "max_results": _PAGE, **page}) or {}
            # An empty result has no such field.
            yield from reply.get(field, ())
            if not reply.get("next_page_token"):
                return
            page = {"page_token": reply["next_page_token"]}


def _wants(spec: ModelUpdate, details: Details) -> bool:
    return not spec.aliases or details["alias_name"].lower() in map(str.lower, spec.aliases)


def _created(item: dict[str, Any]) -> datetime:
    return from_milliseconds(int(item["creation_timestamp"]))


def _quoted(name: str) -> str:
    """Quote a name for a search filter, which has no escapes."""
    if quote := next((each for each in "'\"" if each not in name), None):
        return f"{quote}{name}{quote}"
    raise SourceError(
        f"the model {name} has both kinds of quote in its name, so it cannot be searched. Rename it."
    )


def open_source(opening: Opening[ModelUpdate]) -> ModelSource:
    """Open a registry."""
    return ModelSource(opening.specs, _registry(opening.connections, opening.spec.conn_id))


def _registry(connections: Connections, conn_id: str) -> Get:
    """Return a function that calls an MLflow server, or Unity Catalog's registry."""
    connection = connections.get(conn_id)
    if connection.conn_type == "databricks":
        get = connections.databricks(conn_id)
        return lambda endpoint, query: get(f"2.0/mlflow/unity-catalog/{endpoint}", query)
    url, session = connections.http(conn_id)

    def call(endpoint: str, query: dict[str, Any]) -> dict[str, Any] | None:
        with failing_to("read its model registry", connection):
            address = f"{url.rstrip('/')}/api/2.0/mlflow/{endpoint}"
            reply = session.get(address, params=query, timeout=_REQUEST_SECONDS)
            if reply.status_code == 404 and _error_code(reply) == "RESOURCE_DOES_NOT_EXIST":
                return None
            reply.raise_for_status()
            return dict(reply.json())

    return call


def _error_code(reply: Any) -> str | None:
    try:
        return str(reply.json()["error_code"])
    except ValueError, KeyError, TypeError:
        return None
