"""Writing files so that nothing is lost, and where cached files live."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from rppg_edge.errors import InputError, RppgError

_HEAD_BYTES = 4096  # every mark of ours lies within these


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that a command writes."""

    name: str  # completes "is not an earlier ..."
    # Whether a file is an earlier output of this kind; raising RppgError means no. None for what cannot be made again.
    recognise: Callable[[Path], object] | None = None
    streamed: bool = False  # written in place, so it may be a pipe or a device
    in_place: bool = False  # written in place, but only as a plain file


def starts_with(pattern: bytes) -> Callable[[Path], bool]:
    """Recognises the files whose first bytes match a regular expression."""

    def recognise(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL) is not None

    return recognise


def check_outputs(
    *outputs: tuple[Path | None, OutputKind], overwrite: bool, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Raise InputError, before any work, unless each path can be written without losing a file. None is skipped.

    `overwrite` lets an output replace any file but one of `inputs`.
    """
    wanted = [(path, kind) for path, kind in outputs if path is not None]
    if len({os.path.realpath(path) for path, _ in wanted}) < len(wanted):
        raise InputError("two outputs have the same name; give each its own")
    for source in inputs:
        for path, _ in wanted:
            with suppress(OSError):  # the output is new, or the source is not a file
                if path.samefile(source):
                    raise InputError(f"{path} is the source; give the output another name")
    for path, kind in wanted:
        try:
            _require_writable(path, kind)
            if not overwrite and path.is_file() and path.stat().st_size:
                _require_earlier_output(path, kind)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from error


def _require_writable(path: Path, kind: OutputKind) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        mode = path.stat().st_mode  # unlike `exists`, it fails for a name that is too long
        if path.is_dir() or not (path.is_file() or kind.streamed):
            raise InputError(f"cannot write {path}: it is not a plain file; give a file's name")
        if not (os.access(path, os.W_OK) and mode & 0o222):
            raise InputError(f"cannot write {path}: it is read-only; give the output another name")
        if kind.streamed and not (path.is_file() and path.stat().st_size):
            return
    # Permissions do not tell of a read-only mount, or of what root may not do.
    NamedTemporaryFile(dir=_target(path).parent, prefix=".partial-").close()


def _require_earlier_output(path: Path, kind: OutputKind) -> None:
    cause = f"a {kind.name} cannot be made again"
    if kind.recognise:
        cause = f"is not an earlier {kind.name}"
        with suppress(RppgError):
            if kind.recognise(path):
                return
    raise InputError(f"{path} exists, and {cause}; give the output another name, or add --overwrite")


def _target(path: Path) -> Path:
    """Where the bytes go: a link stays, and what it points to is replaced."""
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist; create it first")
    return target


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path`, with its permissions, if the block succeeds."""
    target = _target(path)
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}{path.suffix}")
    try:
        if target.is_file():
            scratch.touch(0o600)  # the file may be private, and then so is its successor while it grows
        yield scratch
        with suppress(FileNotFoundError):
            _copy_permissions(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def held(path: Path) -> Iterator[None]:
    """Keep other commands from a file that is written in place. A new file that stays empty is removed again."""
    is_new = not path.exists()
    if not (is_new or path.is_file()):  # a pipe or a device
        yield
        return
    target = _target(path)
    with target.open("ab") as file:
        if not _lock(file.fileno(), target):
            raise InputError(f"another command is writing {path}; stop it, or give the output another name")
        try:
            yield
        finally:
            with suppress(OSError):
                if is_new and not target.stat().st_size:
                    target.unlink()


def _lock(descriptor: int, path: Path) -> bool:
    """The lock ends with the process, however that ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(descriptor), path.stat())  # its last holder may have just removed it
        except (BlockingIOError, FileNotFoundError):
            return False
    return True


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    with suppress(PermissionError):  # as on FAT, which has none
        shutil.copystat(old, new)  # unlike copymode, it takes access control lists too
        os.utime(new)
        if hasattr(os, "chown"):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # only root may give a file away


def cache_dir(kind: str) -> Path:
    """The folder, created if need be, for files of one kind that can be made again."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rppg-edge" / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder
