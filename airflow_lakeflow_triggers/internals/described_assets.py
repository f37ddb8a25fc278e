"""
Has Airflow's list of DAGs show a data DAG's schedule in words.

The list shows a timetable's summary, unless its API gives the DAG an asset expression. Then it shows the
assets' names, and ours are digests that can never change. The scheduler needs an expression that is not
``None``, and reads no more of it. An empty one suits both, as the API serves it as ``None``.
"""

import logging
from typing import Any

from airflow.serialization.definitions.assets import SerializedAssetAny, SerializedAssetBase


class DescribedAssets(SerializedAssetAny):
    """Any of some assets, which the UI does not list."""

    @classmethod
    def of(cls, assets: SerializedAssetBase) -> DescribedAssets:
        """Take one asset, or several that are joined with ``|``."""
        return cls(assets.objects if isinstance(assets, SerializedAssetAny) else [assets])

    def as_expression(self) -> dict[str, Any]:
        return {}


def _is_about_another_expression(record: logging.LogRecord) -> bool:
    return record.args != ({},)


def expect_empty_expressions() -> None:
    """Keep the API server from logging a warning each time that it serves one."""
    logging.getLogger("airflow.api_fastapi.core_api.datamodels.common").addFilter(
        _is_about_another_expression
    )
