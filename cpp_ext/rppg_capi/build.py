"""Compiling the C library against the Python that is running, and installing it as a CMake package."""

import sys
import sysconfig
import tempfile
from pathlib import Path

from rppg_edge import __version__
from rppg_edge.errors import BackendError, InputError
from rppg_edge.support.cmake import copy_file, find_cmake, run_cmake
from rppg_edge.support.files import OutputKind, check_outputs

SOURCE_DIR = Path(__file__).with_name("native")

# What the library, its header and CMake's generated files each hold.
_MARKS = (b"rppg_last_error", b"rppg_edge::rppg_edge", b"PACKAGE_VERSION_COMPATIBLE")
_PART = OutputKind("part of the C API", lambda path: any(mark in path.read_bytes() for mark in _MARKS))


def build_c_api(prefix: Path, overwrite: bool = False) -> None:
    """Install include/rppg_edge.h, lib/librppg_edge.so and lib/cmake/rppg_edge under `prefix`."""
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
        run_cmake([cmake, "--install", str(build), "--prefix", str(staged)])
        targets = {file: prefix / file.relative_to(staged) for file in staged.rglob("*") if file.is_file()}
        for target in targets.values():
            _make_folder(target.parent)
        check_outputs(*((target, _PART) for target in targets.values()), overwrite=overwrite)
        for file, target in targets.items():
            copy_file(file, target)  # by renaming, so a program that has the old library loaded keeps running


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
