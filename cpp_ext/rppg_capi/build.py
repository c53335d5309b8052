"""Compiling the C library against the Python that is running, and installing it for CMake and pkg-config."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from rppg_edge import __version__
from rppg_edge.errors import BackendError, InputError
from rppg_edge.support.cmake import copy_file, find_cmake, run_cmake
from rppg_edge.support.files import OutputKind, check_outputs

SOURCE_DIR = Path(__file__).with_name("native")

# What the library, its header and the generated files each hold.
_MARKS = (b"rppg_last_error", b"rppg_edge::rppg_edge", b"PACKAGE_VERSION_COMPATIBLE", b"Name: rppg_edge")
_PART = OutputKind("part of the C API", lambda path: any(mark in path.read_bytes() for mark in _MARKS))


def build_c_api(prefix: Path, overwrite: bool = False) -> None:
    """Install the header, the library, a CMake package and a pkg-config file under `prefix`, if the library starts."""
    cmake = find_cmake()
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "RPPG_VERSION": __version__,
        "RPPG_PYTHON": sys.executable,
        "RPPG_PYTHON_LIBRARY": _python_library(),
        "RPPG_PYTHON_INCLUDE_DIRS": _python_headers(),
    }
    _make_folder(prefix)
    with tempfile.TemporaryDirectory(prefix="rppg-c-api-") as scratch:
        build, staged = Path(scratch, "build"), Path(scratch, "staged")
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        run_cmake([cmake, "-S", str(SOURCE_DIR), "-B", str(build), *definitions])
        run_cmake([cmake, "--build", str(build), "--parallel", "2"])
        _require_start(build / "probe")
        run_cmake([cmake, "--install", str(build), "--prefix", str(staged)])
        targets = {file: prefix / file.relative_to(staged) for file in staged.rglob("*") if file.is_file()}
        for target in targets.values():
            _make_folder(target.parent)
        for target in targets.values():  # one by one, because the library's link and its file are the same
            check_outputs((target, _PART), overwrite=overwrite)
        # Each is put in place by renaming, so a program that has the old library loaded keeps running.
        for file in sorted(targets, key=Path.is_symlink):
            (_copy_link if file.is_symlink() else copy_file)(file, targets[file])


def _require_start(probe: Path) -> None:
    # Either variable could have the probe try another Python, or an earlier library.
    env = {name: value for name, value in os.environ.items() if name != "RPPG_EDGE_PYTHON"}
    env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(probe.parent), env.get("LD_LIBRARY_PATH")]))
    result = subprocess.run([probe], capture_output=True, text=True, errors="replace", env=env, check=False)
    if result.returncode:
        cause = " ".join((result.stdout or result.stderr).split()) or f"exit status {result.returncode}"
        hint = "; cv2 comes with `pip install opencv-python-headless`" if "'cv2'" in cause else ""
        raise BackendError(f"the library cannot start, so it was not installed: {cause}{hint}")


def _copy_link(link: Path, target: Path) -> None:
    scratch = target.with_name(f".partial-{os.getpid()}")
    scratch.symlink_to(link.readlink())
    scratch.replace(target)


def _python_library() -> Path:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    # A relocated Python, such as conda's or uv's, may remember the folder that it was built in.
    for folder in (sysconfig.get_config_var("LIBDIR"), Path(sys.base_prefix, "lib")):
        if folder and (library := Path(folder, name)).is_file():
            return library
    raise BackendError(f"this Python has no {name}, which the C API embeds; {_remedy()}")


def _python_headers() -> Path:
    folder = Path(sysconfig.get_path("include"))
    if not (folder / "Python.h").is_file():
        raise BackendError(f"this Python has no Python.h in {folder}; {_remedy()}")
    return folder


def _remedy() -> str:
    if sys.base_prefix == "/usr":
        return f"run `sudo apt install libpython{sysconfig.get_python_version()}-dev`"
    return "use a Python that was configured with --enable-shared, such as your distribution's"


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another place") from error
