"""Who is looking, and what Airflow's auth manager lets them see and do."""

from collections.abc import Iterator
from functools import cache, cached_property
from http import HTTPStatus
from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import ResourceMethod
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import AccessView, DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Request
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.lookups import all_dag_ids, team_of_bundle, team_of_dag
from airflow_lakeflow_triggers.internals.problems import Reader

_EDIT: tuple[ResourceMethod, None] = ("PUT", None)
_RIGHTS: dict[str, list[tuple[ResourceMethod, DagAccessEntity | None]]] = {
    "read": [("GET", None), ("GET", DagAccessEntity.RUN)],
    "test": [_EDIT],
    "rerun": [_EDIT, ("PUT", DagAccessEntity.RUN), ("POST", DagAccessEntity.RUN)],
    "replay": [_EDIT, ("POST", DagAccessEntity.RUN)],
}


class LoginError(Exception):
    """Nobody is logged in, or their session has ended."""


async def _logged_in(request: Request) -> BaseUser:
    try:
        return await get_user(request, None, await bearer_scheme(request))
    except HTTPException:
        raise LoginError from None


def _open_session() -> Iterator[Session]:
    # Not the thread's own, which the auth manager would commit and close under us.
    with create_session(scoped=False) as session:
        yield session


class Visitor:
    """Someone who has logged in, for the length of one request."""

    def __init__(
        self,
        user: Annotated[BaseUser, Depends(_logged_in)],
        session: Annotated[Session, Depends(_open_session)],
    ) -> None:
        self.user = user
        self.session = session
        self._manager = get_auth_manager()

    @cached_property
    def reader(self) -> Reader:
        """What they may know."""

        @cache
        def sees_bundle_errors(bundle: str | None) -> bool:
            return self._may_view(AccessView.IMPORT_ERRORS_ALL, team_of_bundle(self.session, bundle))

        return Reader(
            all_dag_ids(self.session) - self._readable,
            self._may_view(AccessView.IMPORT_ERRORS),
            sees_bundle_errors,
        )

    def may(self, action: str, dag_id: str) -> bool:
        """Return whether they may "read" a DAG and its runs, or "test", "rerun" or "replay" it."""
        details = DagDetails(id=dag_id, team_name=team_of_dag(self.session, dag_id))
        return all(
            self._manager.is_authorized_dag(
                method=method, access_entity=entity, details=details, user=self.user
            )
            for method, entity in _RIGHTS[action]
        )

    def require(self, action: str, dag_id: str) -> None:
        """Refuse unless they may. A DAG that they may not read looks like one that does not exist."""
        if dag_id not in self._readable or not self.may("read", dag_id):
            raise no_such_dag()
        if not self.may(action, dag_id):
            raise HTTPException(
                HTTPStatus.FORBIDDEN, "You may not change this DAG. Ask someone who may edit it."
            )

    @cached_property
    def _readable(self) -> set[str]:
        return self._manager.get_authorized_dag_ids(user=self.user)

    def _may_view(self, view: AccessView, team: str | None = None) -> bool:
        return self._manager.authorize_view(access_view=view, user=self.user, team_name=team)


VisitorDep = Annotated[Visitor, Depends()]


def no_such_dag() -> HTTPException:
    """Return the one refusal for a DAG that is missing, is hidden, or has no triggers of this package's."""
    return HTTPException(
        HTTPStatus.NOT_FOUND, "No DAG of that name that you may read has a watcher or windows."
    )
