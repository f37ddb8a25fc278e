"""
A ticket is a signed note in a form: this user was shown this action on this DAG, with this plan.

Another site cannot read one, and so cannot forge a request. An action whose plan has changed since is refused.
"""

import json
from hashlib import sha256
from http import HTTPStatus
from secrets import token_hex
from typing import Any

from airflow.configuration import conf
from fastapi import HTTPException
from itsdangerous import BadData, URLSafeTimedSerializer

from airflow_lakeflow_triggers.internals.audit import log_once
from airflow_lakeflow_triggers.ui.access import Visitor

_GOOD_FOR_SECONDS = 3600


class Tickets:
    """The tickets of one visitor, for one action on one DAG. Making this checks their right to it."""

    def __init__(self, visitor: Visitor, action: str, dag_id: str) -> None:
        visitor.require(action, dag_id)
        self._visitor, self._action, self._dag_id = visitor, action, dag_id
        purpose = json.dumps(["lakeflow", action, dag_id, visitor.user.get_id()])
        self._signer = URLSafeTimedSerializer(conf.get_mandatory_value("api", "secret_key"), salt=purpose)

    def issue(self, plan: object = None) -> str:
        """Return a ticket for what is being shown."""
        return self._signer.dumps([token_hex(12), _digest(plan)])

    def check(self, ticket: str) -> tuple[str, str]:
        """Return a ticket's random id and the digest of its plan, or refuse it."""
        try:
            request, digest = self._signer.loads(ticket, max_age=_GOOD_FOR_SECONDS)
        except BadData:
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                "This form has expired, or is not from this page. Nothing was changed. Start again.",
            ) from None
        return request, digest

    def spend(self, ticket: str, plan: object, details: dict[str, Any]) -> None:
        """Use a ticket up, with an entry in the audit log. The action must follow in the same transaction."""
        request, digest = self.check(ticket)
        visitor = self._visitor
        if not log_once(
            visitor.session, self._dag_id, self._action, visitor.user.get_name(), request, details
        ):
            raise HTTPException(HTTPStatus.CONFLICT, "This has been done already, and was not done again.")
        if digest != _digest(plan):
            raise HTTPException(
                HTTPStatus.CONFLICT,
                "What would run has changed since you saw it, so nothing was started. Look again.",
            )


def _digest(plan: object) -> str:
    return sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()
