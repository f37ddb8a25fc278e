"""A sensor that can poke, reschedule or defer, with one check for all three."""

from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowSkipException
from airflow.triggers.base import BaseTrigger

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError


class DeferrableSensor(BaseSensorOperator):
    """
    Checks on the worker, and defers to a trigger that says when to check again.

    :param deferrable: Whether to wait in the triggerer. By default it does, unless ``mode`` is given.
    :param mode: ``poke`` or ``reschedule``, to wait on a worker.
    """

    def __init__(self, *, deferrable: bool | None = None, mode: str | None = None, **kwargs: Any) -> None:
        self.deferrable = mode is None if deferrable is None else deferrable
        super().__init__(mode="poke" if self.deferrable or mode is None else mode, **kwargs)

    def poke(self, context: Context) -> PokeReturnValue:
        raise NotImplementedError

    def wake_up_trigger(self, context: Context) -> BaseTrigger:
        """Return the trigger to wait on. Its event holds ``None``, or a reason to fail."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        return self.check_again(context, (utc_now() + timedelta(seconds=self.timeout)).isoformat())

    def check_again(self, context: Context, deadline: str, event: str | None = None) -> Any:
        """Check once, and defer for what is left of the time-out if that finds nothing."""
        try:
            if event:
                raise AirflowFailException(event)
            if result := self.poke(context):
                return result.xcom_value
            if (left := datetime.fromisoformat(deadline) - utc_now()) <= timedelta(0):
                raise AirflowSensorTimeout(f"Nothing came within the time-out of {self.timeout:g} s.")
        except (AirflowFailException, AirflowSensorTimeout) as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(str(error)) from error
            raise
        except LakeflowError as error:
            if self.never_fail:
                raise AirflowSkipException(str(error)) from error
            if not self.silent_fail:
                raise
            left = max(datetime.fromisoformat(deadline) - utc_now(), timedelta(seconds=1))
        return self.defer(
            trigger=self.wake_up_trigger(context),
            method_name="check_again",
            kwargs={"deadline": deadline},
            timeout=left,
        )
