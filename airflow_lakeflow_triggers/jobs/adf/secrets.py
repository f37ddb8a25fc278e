"""Which of the parameters that a trigger passes to a pipeline are secret."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map, strings

REASON_WITHHELD = "this expression fails, and the reason could show a secret. Try it with a plain value."

_SECURE_TYPES = ("securestring", "secureobject")


@dataclass(frozen=True)
class Secrets:
    """
    What marks a trigger's parameters as secret, beside their own form.

    :param secure_at: Where in the trigger's properties a secure ARM parameter is used.
    :param pipeline: Finds a pipeline's definition by its name in lower case.
    """

    secure_at: set[Keys]
    pipeline: Callable[[str], Map | None]

    def passed(self, at: Keys, name: str, parameters: Map) -> list[str]:
        """Return the secret ones among the parameters that the reference at some keys gives a pipeline."""
        definition = self.pipeline(name.lower()) if parameters else None
        declared = secure_parameters(definition.section("properties")) if definition else set()
        inline = {
            keys[0]
            for keys, text in strings(parameters, "")
            if keys[1:][-1:] == ("type",)
            and (text.lower() in _SECURE_TYPES or "keyvaultsecret" in text.lower())
        }
        from_arm = {keys[: len(at) + 2] for keys in self.secure_at}
        return [
            key
            for key in parameters
            if key in inline
            or key.lower() in declared
            or from_arm & {(*at, "parameters"), (*at, "parameters", key)}
        ]


def secure_parameters(holder: Map) -> set[str]:
    """Return the names, in lower case, of the parameters that a template or a pipeline declares secure."""
    return {
        name.lower()
        for name, each in holder.section("parameters").items()
        if isinstance(each, Map) and str(each.get("type")).lower() in _SECURE_TYPES
    }


def pipeline_files(folder: Path) -> dict[str, Path]:
    """Return the files that may define the pipelines of the triggers in a folder, by name in lower case."""
    beside = [*folder.glob("*.json"), *folder.glob("pipeline/*.json")]
    in_git = [file for name in ("pipeline", "pipelines") for file in folder.parent.glob(f"{name}/*.json")]
    return {file.stem.lower(): file for file in (*beside, *in_git)}


def pipeline_in(file: Path | None) -> Map | None:
    """Return a pipeline's definition, unless it declares nothing secure. Pipelines are large, and few do."""
    if file is None:
        return None
    data = read_bytes(file)
    words = data.lower().replace(b"\0", b"")
    is_wanted = any(each.encode() in words for each in _SECURE_TYPES)
    return parse_map(file, data, lambda _: None) if is_wanted else None
