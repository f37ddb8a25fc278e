"""One target of a bundle: its variables, its presets, and what ``${...}`` can refer to."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.bundle.checkout import git_details
from airflow_lakeflow_triggers.jobs.bundle.includes import DefinitionFiles
from airflow_lakeflow_triggers.jobs.bundle.interpolation import Interpolator, UnknownError
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.reading.budget import Budget
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map, merge
from airflow_lakeflow_triggers.jobs.settings import Git, Settings
from airflow_lakeflow_triggers.specs.base import suggest

_WORKSPACE_DEFAULTS = {
    "root_path": "~/.bundle/${bundle.name}/${bundle.target}",
    **{
        f"{name}_path": f"${{workspace.root_path}}/{folder}"
        for name, folder in (
            ("file", "files"),
            ("artifact", "artifacts"),
            ("resource", "resources"),
            ("state", "state"),
        )
    },
}
_VARIABLE_FIELDS = {"default", "description", "type", "lookup"}


class Config:
    """
    A bundle as one target sees it.

    :param shared: The files that hold more than resources, in order.
    :param report: Takes the findings that are about no one job.
    :param loose: Whether there is no root file, so that variables need no declaration.
    """

    def __init__(
        self,
        root: Path,
        files: DefinitionFiles,
        shared: list[Map],
        settings: Settings,
        report: Report,
        *,
        loose: bool,
    ) -> None:
        self.root = root
        self.budget = Budget()
        self._files, self._settings, self.report, self._loose = files, settings, report, loose
        self._shared = shared or [Map(Place(root))]
        self.target = self._choose_target()
        self._overrides = [_targets(each).section(self.target) for each in self._shared]
        self._resources: dict[tuple[str, str], Map | None] = {}
        # A preset may refer to another.
        self.presets = self._merged("presets")
        self.presets = self._presets()

    @property
    def layers(self) -> list[Map]:
        """The top level of each shared file, and then the target's part of each. Later ones win."""
        return [*self._shared, *self._overrides]

    def _merged(self, key: str) -> Map:
        return merge(each.section(key) for each in self.layers)

    def interpolator(self) -> Interpolator:
        """Return a resolver of references, with no gaps yet."""
        return Interpolator(self.lookup, self.budget)

    @cached_property
    def sync_root(self) -> Path:
        """The folder that is deployed as ``${workspace.file_path}``. ``sync.paths`` may put it above the bundle."""
        folders = [self.root]
        for sync in (each.section("sync") for each in self.layers):
            place = sync.at("paths")
            paths = self.interpolator().resolve(sync.get("paths") or [], place)
            if not isinstance(paths, list):
                raise FindingError(place, '"paths" must be a list of folders, like "- ../common".')
            folders += [Path(os.path.normpath(place.file.parent / str(path))) for path in paths]
        return Path(os.path.commonpath(folders))

    @property
    def cluster_id(self) -> tuple[Any, Place] | None:
        """The cluster that replaces each task's own, and where that is said."""
        holders = [*(each.section("bundle") for each in self.layers), *self._overrides]
        written = [
            (holder, name) for holder in holders for name in ("compute_id", "cluster_id") if name in holder
        ]
        if not written:
            return None
        holder, name = written[-1]
        return holder[name], holder.at(name)

    @property
    def experimental(self) -> Map:
        """The CLI's experimental switches."""
        return self._merged("experimental")

    def _choose_target(self) -> str:
        targets = merge(map(_targets, self._shared))
        wanted = self._settings.target or os.environ.get("DATABRICKS_BUNDLE_TARGET")
        if not targets:
            return wanted or "default"
        needs = ("target", str(next(iter(targets))))
        if wanted and wanted not in targets:
            raise FindingError(
                targets.place, f'there is no target "{wanted}". {suggest(wanted, targets)}', "setting", needs
            )
        defaults = [
            name for name in targets if len(targets) == 1 or targets.section(name).get("default") is True
        ]
        if not wanted and len(defaults) != 1:
            message = (
                f"no one target is the default. Set target in lakeflow.yml to one of: {', '.join(targets)}."
            )
            raise FindingError(targets.place, message, "setting", needs)
        return wanted or defaults[0]

    def _presets(self) -> Map:
        interpolator, target = self.interpolator(), merge(self._overrides)
        presets: Map = interpolator.resolve(self.presets, self.presets.place)
        # Other presets are copied into each job, which is where their gaps are judged.
        for gap in interpolator.gaps:
            if gap.keys in (("trigger_pause_status",), ("tags",)):
                raise gap.error
        if presets.get("trigger_pause_status", "") not in ("", "PAUSED", "UNPAUSED"):
            message = "trigger_pause_status must be PAUSED or UNPAUSED."
            raise FindingError(presets.at("trigger_pause_status"), message)
        if target.get("mode") not in (None, "development", "production"):
            raise FindingError(target.at("mode"), 'mode must be "development" or "production".')
        if target.get("mode") != "development":
            return presets
        if presets.get("trigger_pause_status") == "UNPAUSED":
            message = "a development target cannot unpause every trigger. Set pause_status on single jobs."
            raise FindingError(presets.at("trigger_pause_status"), message)
        user, tags = "${workspace.current_user.short_name}", presets.section("tags").copy()
        tags.put("dev", tags.get("dev", user))
        presets.put("tags", tags)
        for name, value in (
            ("name_prefix", f"[dev {user}] "),
            ("jobs_max_concurrent_runs", 4),
            ("trigger_pause_status", "PAUSED"),
        ):
            presets.put(name, presets.get(name) or value)
        return presets

    def definitions(self, kind: str, word: str = "") -> Iterator[tuple[str, Map]]:
        """Yield each resource's key, and the mapping that holds it, from the files that mention a word."""
        for document in self._files.mentioning(word):
            with self.report.catching():
                holder = document.section("resources").section(kind)
                yield from ((key, holder) for key in holder)

    def overrides(self, kind: str) -> list[Map]:
        """Return the mappings in which the target adds to or changes resources."""
        holders = [each.section("resources").section(kind) for each in self._overrides]
        return [holder for holder in holders if holder]

    def resource(self, kind: str, key: str) -> Map | None:
        """Return a resource as the target has it."""
        if (kind, key) not in self._resources:
            holders = [holder for name, holder in self.definitions(kind, key) if name == key]
            holders += self.overrides(kind)
            parts = [holder.section(key) for holder in holders if key in holder]
            self._resources[kind, key] = merge(parts) if parts else None
        return self._resources[kind, key]

    def lookup(self, steps: list[str | int], place: Place) -> tuple[Any, list[str | int]]:
        """Find the head of a reference."""
        head, name, *rest = steps
        if head in ("var", "variables"):
            return self._variable(str(name), place), rest[1:] if head == "variables" else rest
        if head == "resources":
            return self._resource_field(str(name), rest, place)
        if head == "workspace":
            return self._workspace(str(name), rest)
        if (head, name) in (("bundle", "target"), ("bundle", "environment")):
            return self.target, rest
        if (head, name) == ("bundle", "git"):
            return self._git(rest), rest
        section = self.presets if head == "presets" else self._bundle
        if head == "bundle" and name in ("uuid", "name") and name not in section:
            raise UnknownError("is not set. Add it under bundle in databricks.yml.")
        return section, [name, *rest]

    @cached_property
    def _bundle(self) -> Map:
        bundle = self._merged("bundle")
        bundle.put("mode", merge(self._overrides).get("mode") or "")
        return bundle

    @cached_property
    def _git_details(self) -> dict[str, Any]:
        written = merge([self._bundle.section("git"), *(each.section("git") for each in self._overrides)])
        given = self._settings.git.model_dump(exclude_none=True)
        return {**git_details(self.root), **written, **given}

    def _git(self, steps: list[str | int]) -> dict[str, Any]:
        name = str(steps[0]) if steps else ""
        if name in Git.model_fields and name not in self._git_details:
            message = "is not known from a git checkout here. Give it under git in lakeflow.yml."
            raise UnknownError(message, "git", name, '""')
        return self._git_details

    @cached_property
    def _variables(self) -> tuple[Map, dict[str, Any], Map]:
        """The declarations, the target's values, and the values in the overrides file."""
        file = self.root / ".databricks" / "bundle" / self.target / "variable-overrides.json"
        saved = parse_map(file, read_bytes(file), self.report.add) if file.is_file() else Map(Place(file))
        # A target's value replaces a complex one whole.
        chosen = {
            name: value for each in self._overrides for name, value in each.section("variables").items()
        }
        return merge(each.section("variables") for each in self._shared), chosen, saved

    @property
    def declared(self) -> list[str] | None:
        """The names of the variables, if they must be declared."""
        return None if self._loose else list(self._variables[0])

    def _variable(self, name: str, place: Place) -> Any:
        declarations, chosen, saved = self._variables
        declared = _definition(None if declarations.get(name) == {} else declarations.get(name))
        is_complex = declared.get("type") == "complex"
        given = self._settings.variables.get(name, os.environ.get(f"BUNDLE_VAR_{name}"))
        if given is not None:
            if is_complex and isinstance(given, str):
                message = f'the variable "{name}" is complex, so it cannot be set from text. Set it in lakeflow.yml.'
                raise FindingError(place, message, "setting", ("variables", name, "{}"))
            return given
        if name not in declarations and not self._loose:
            remedy = suggest(name, declarations) if declarations else "Declare it under variables."
            raise FindingError(place, f'the variable "{name}" is not declared. {remedy}')
        override = _definition(chosen.get(name))
        winner = override if override.keys() & {"default", "lookup"} else declared
        needs = ("variables", name, '""')
        if winner.get("lookup"):
            raise UnknownError(
                "is looked up in a workspace. Give its value under variables in lakeflow.yml.", *needs
            )
        value = saved.get(name, winner.get("default"))
        if value is None:
            raise UnknownError("has no value. Give it one under variables in lakeflow.yml.", *needs)
        return value

    def _workspace(self, name: str, rest: list[str | int]) -> tuple[Any, list[str | int]]:
        if name == "current_user":
            if not (user := self._settings.user):
                raise UnknownError(
                    "depends on who deploys. Set user in lakeflow.yml.", "user", "someone@example.com"
                )
            short = re.sub(r"[\W_]+", "_", user.partition("@")[0]).strip("_")
            return {
                "userName": user,
                "short_name": short,
                "domain_friendly_name": short.replace("_", "-"),
            }, rest
        value = self._merged("workspace").get(name, _WORKSPACE_DEFAULTS.get(name))
        if value is None:
            raise UnknownError("is known only in a workspace. Use a variable instead.")
        if name.endswith("_path") and isinstance(value, str):
            value = re.sub(r"^~(?=/)", "/Users/${workspace.current_user.userName}", value)
            value = f"/Workspace{value}" if re.match(r"/(?!Workspace/|Volumes/)", value) else value
        return value, rest

    def _resource_field(self, kind: str, steps: list[str | int], place: Place) -> tuple[Any, list[str | int]]:
        key, *rest = steps or [""]
        if rest == ["id"] and f"{kind}.{key}" in self._settings.ids:
            return self._settings.ids[f"{kind}.{key}"], []
        resource = self.resource(kind, str(key))
        if resource is None and not self._loose:
            raise FindingError(
                place,
                f'the bundle has no resource "{key}" under {kind}. Correct the name, or include its file.',
            )
        if resource is None or (rest and rest[0] not in resource):
            if rest != ["id"]:
                raise UnknownError("is known only once the bundle is deployed. Use a variable instead.")
            message = "is known only once the bundle is deployed. Give it under ids in lakeflow.yml."
            raise UnknownError(message, "ids", f"{kind}.{key}", '""')
        if rest == ["name"] and (prefix := self.presets.get("name_prefix")):
            return self._prefixed(kind, str(prefix)) + str(resource["name"]), []
        return resource, rest

    def _prefixed(self, kind: str, prefix: str) -> str:
        """Return what the name prefix becomes for a kind of resource. Unity Catalog names allow no brackets."""
        if kind in ("jobs", "pipelines", "models", "clusters"):
            return prefix
        skipped = kind == "schemas" and self.experimental.get("skip_name_prefix_for_schema")
        if skipped or kind not in ("schemas", "registered_models", "model_serving_endpoints"):
            return ""
        words = re.findall(r"(?:\$\{[^}]*\}|[^\W_])+", prefix)
        return "_".join(words) + ("_" if prefix.strip().endswith("]") else "")


def _targets(document: Map) -> Map:
    return document.section("targets" if "targets" in document else "environments")


def _definition(value: Any) -> dict[str, Any]:
    """Return a variable's fields, where a bare value stands for its default."""
    if value is None:
        return {}
    is_fields = (
        isinstance(value, dict) and value and value.keys() <= _VARIABLE_FIELDS and value.keys() != {"type"}
    )
    return value if is_fields or value == {"type": "complex"} else {"default": value}
