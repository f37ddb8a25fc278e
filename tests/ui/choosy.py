"""An auth manager for tests: "reader" may read only the DAG "orders", and "owner" may edit it too."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagDetails
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class Choosy(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **arguments):
        is_allowed = user.username == "admin" or not (details and details.id) or details.id == "orders"
        return is_allowed and super().is_authorized_dag(user=user, details=details, **arguments)

    def filter_authorized_dag_ids(self, *, dag_ids, user, method="GET", team_name=None):
        return {
            each
            for each in dag_ids
            if self.is_authorized_dag(method=method, user=user, details=DagDetails(id=each))
        }
