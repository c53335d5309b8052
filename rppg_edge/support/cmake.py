"""Running CMake, for the commands that compile the plugin and the C library."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from rppg_edge.errors import BackendError
from rppg_edge.support.files import atomic_path, cache_dir


def find_cmake() -> str:
    # pip puts it beside Python, which is not on PATH unless the environment is activated.
    if cmake := shutil.which("cmake", path=sysconfig.get_path("scripts")) or shutil.which("cmake"):
        return cmake
    raise BackendError("CMake was not found; run `pip install cmake`")


def run_cmake(command: list[str]) -> None:
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", check=False
    )
    if result.returncode == 0:
        return
    log = cache_dir("cmake") / "build.log"
    log.write_text(result.stdout)
    if re.search(r"CMAKE_(CXX_COMPILER|MAKE_PROGRAM) (could be found|is not set|not set)", result.stdout):
        raise BackendError("g++ or make was not found; run `sudo apt install build-essential`")
    # CMake puts its reason on the lines after the word, and compilers on the same line.
    fault = re.search(r"CMake Error.*(\n .*)*|.*\berror\b.*", result.stdout)
    cause = " ".join(fault[0].split()) if fault else f"exit status {result.returncode}"
    raise BackendError(f"the build failed ({cause}); its whole output is in {log}")


def copy_file(source: Path, target: Path) -> Path:
    with atomic_path(target) as scratch:
        shutil.copy(source, scratch)
    return target
