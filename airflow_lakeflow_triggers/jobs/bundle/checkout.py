"""The git checkout that holds a bundle. It is read from its files, as a worker need not have git."""

import re
from pathlib import Path
from urllib.parse import urlsplit

_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)', re.MULTILINE)


def find_checkout(folder: Path) -> Path | None:
    """Return the top of the checkout that holds a folder."""
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def git_details(folder: Path) -> dict[str, str]:
    """Return those fields of ``${bundle.git}`` that the checkout around a folder knows."""
    top = find_checkout(folder)
    if top is None:
        return {}
    own = top / ".git"
    if own.is_file():  # A worktree or a submodule.
        own = top / _text(own).removeprefix("gitdir: ")
    common = own / _text(own / "commondir")
    head = _text(own / "HEAD")
    details = {"bundle_root_path": folder.relative_to(top).as_posix(), "origin_url": _origin(common)}
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        packed = re.search(rf"^(\w+) {re.escape(ref)}$", _text(common / "packed-refs"), re.MULTILINE)
        details["commit"] = _text(common / ref) or (packed[1] if packed else "")
        if details["commit"]:  # Without one, git may keep its references in a table, and HEAD is a dummy.
            details["branch"] = ref.removeprefix("refs/heads/")
    else:
        details["commit"] = head
    return {name: value for name, value in details.items() if value}


def _origin(git_folder: Path) -> str:
    found = _ORIGIN.search(_text(git_folder / "config"))
    if not found:
        return ""
    # A deployment's clone often has its token in the URL.
    parts = urlsplit(found[1])
    if parts.scheme in ("http", "https"):
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return found[1]


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
