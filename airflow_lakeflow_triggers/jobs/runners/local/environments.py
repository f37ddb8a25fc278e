"""Virtual environments that add a task's libraries to an interpreter's own, each built once on a worker."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from logging import Logger
from pathlib import Path

from airflow_lakeflow_triggers.jobs.runners.local.libraries import PROVIDED, Library, describe_interpreter
from airflow_lakeflow_triggers.jobs.runners.local.process import run_process

_NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")


def environment_with(python: str, libraries: Sequence[Library], warehouse: str | None, log: Logger) -> str:
    """Return the interpreter of an environment that has these libraries. A change to their files makes another."""
    versions, base_folders = describe_interpreter(python)
    stamps = [stamp for each in libraries if each.path for stamp in _stamps(each.path, warehouse)]
    described = repr((python, sorted(versions.items()), list(map(str, libraries)), stamps))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-lakeflow-triggers")
    folder = cache / hashlib.sha256(described.encode()).hexdigest()[:20]
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            log.info("Installing the task's libraries into %s", folder)
            run_process([python, "-m", "venv", "--clear", str(folder)], "/", {}, log)
            _lay_over(next(folder.glob("lib/*/site-packages")), versions, base_folders)
            _install(folder, libraries, warehouse, log)
            (folder / "ready").touch()
    return str(folder / "bin" / "python")


def _source_files(folder: Path, warehouse: str | None) -> Iterator[Path]:
    """Yield the files of a project. Its tables, if they lie within it, are not among them."""
    for parent, folders, files in os.walk(folder):
        skipped = _NOT_SOURCE(parent, [*folders, *files])
        folders[:] = sorted(
            each for each in folders if each not in skipped and f"{parent}/{each}" != warehouse
        )
        yield from (Path(parent, each) for each in sorted(files) if each not in skipped)


def _stamps(path: Path, warehouse: str | None) -> Iterator[tuple[str, str]]:
    """Yield a digest of a wheel, or of each file of a project that a build would take."""
    for file in _source_files(path, warehouse) if path.is_dir() else [path]:
        is_packaged = (file.parent / "__init__.py").exists()
        if is_packaged or file.suffix in (".whl", ".py", ".toml", ".cfg", ".txt", ".in"):
            yield str(file), hashlib.sha256(file.read_bytes()).hexdigest()


def _lay_over(site: Path, versions: dict[str, str], base_folders: list[str]) -> None:
    """Let an environment see its base's libraries, and tell pip that it has those which the runtime provides."""
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in base_folders]
    (site / "base.pth").write_text("".join(lines))
    for name in PROVIDED:
        if name not in versions and (version := versions.get("pyspark-client")):
            record = site / f"{name.replace('-', '_')}-{version}.dist-info"
            record.mkdir()
            (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _install(folder: Path, libraries: Sequence[Library], warehouse: str | None, log: Logger) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = []
        for number, library in enumerate(libraries):
            if library.path and library.path.is_dir():
                # Built from a copy, as a build writes beside its source.
                copy = Path(scratch, str(number))
                for file in _source_files(library.path, warehouse):
                    target = copy / file.relative_to(library.path)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
                arguments.append(str(copy))
            else:
                arguments.append(str(library.path or library.requirement))
        pip = [str(folder / "bin" / "python"), "-m", "pip", "--disable-pip-version-check", "--no-input"]
        run_process([*pip, "install", "--no-warn-conflicts", *arguments], scratch, {}, log)
