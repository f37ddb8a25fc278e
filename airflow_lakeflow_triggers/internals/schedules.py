"""Airflow's own timetables, in the forms that only its serialiser knows."""

from typing import Any

from airflow.sdk import Asset, AssetAlias, AssetAll, AssetAny
from airflow.sdk.bases.timetable import BaseTimetable
from airflow.serialization.decoders import decode_asset_like, decode_timetable
from airflow.serialization.definitions import assets as serialised
from airflow.serialization.encoders import coerce_to_core_timetable, encode_timetable
from airflow.timetables.base import Timetable

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import AnyAsset

AnyTimetable = BaseTimetable | Timetable
"""One from ``airflow.sdk``, whose base is not public, or one from ``airflow.timetables``."""


def for_the_scheduler(timetable: Any) -> Timetable:
    """Return a timetable that can say when runs are due. One from ``airflow.sdk`` only describes itself."""
    found: Timetable = coerce_to_core_timetable(timetable)
    return found


def dump_timetable(timetable: Timetable) -> dict[str, Any]:
    """Return any timetable as Airflow stores it."""
    return encode_timetable(timetable)


def load_assets(stored: dict[str, Any]) -> Any:
    """Read a stored condition on assets."""
    return decode_asset_like(stored)


def load_timetable(stored: dict[str, Any]) -> Timetable:
    """Read what :func:`dump_timetable` returned."""
    return decode_timetable(stored)


def assets_as_written(condition: Any) -> AnyAsset:
    """Return a timetable's assets as a DAG declares them. One from ``airflow.timetables`` has converted them."""
    match condition:
        case serialised.SerializedAssetAll():
            return AssetAll(*map(assets_as_written, condition.objects))
        case serialised.SerializedAssetAny():
            return AssetAny(*map(assets_as_written, condition.objects))
        case serialised.SerializedAssetAlias():
            return AssetAlias(condition.name, group=condition.group)
        case serialised.SerializedAssetNameRef():
            return Asset.ref(name=condition.name)
        case serialised.SerializedAssetUriRef():
            return Asset.ref(uri=condition.uri)
        case serialised.SerializedAsset() if not (condition.watchers or condition.access_control):
            return Asset(name=condition.name, uri=condition.uri, group=condition.group, extra=condition.extra)
        case AnyAsset():
            return condition
    raise DefinitionError("this timetable has changed its assets. Import its class from airflow.sdk.")
