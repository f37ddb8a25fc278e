"""What this package tells Airflow's provider manager."""

from typing import Any


def _option(description: str, kind: str, default: str) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": kind,
        "example": None,
        "default": default,
    }


def get_provider_info() -> dict[str, Any]:
    """Describe the provider. Every Airflow process calls this, so it imports nothing."""
    return {
        "package-name": "airflow-lakeflow-triggers",
        "name": "Lakeflow Triggers",
        "description": "Start DAGs when files arrive, tables commit or time windows close.",
        "cli": ["airflow_lakeflow_triggers.cli.definition.get_cli_commands"],
        "config": {
            "lakeflow": {
                "description": "Settings for watchers, sensors and gates in the triggerer.",
                "options": {
                    "poll_timeout": _option("Seconds after which a look counts as failed.", "float", "900"),
                },
            }
        },
    }
