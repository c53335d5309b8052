"""Runs this checkout on JetPack 6's Python and Arm wheels under qemu, with 12 and with 8 of an AGX Orin's 12 cores.

    sudo apt install qemu-user-static libc6-arm64-cross libstdc++6-arm64-cross    # and micromamba on PATH
    python -m benchmarks.systems.emulated_orin [VIDEO --bpm 53] [--newest] [--doctor]

It shows what the Arm builds do, not how fast they are. It needs only the standard library and pip.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
QEMU = "qemu-aarch64-static"
CORES, CLUSTER_CORES = 12, 4
BACKEND_BY_CORES_ONLINE = {12: "onnx-cpu", 8: "numpy"}
JETPACK_PINS = ("opencv-python-headless==4.8.0.*", "numpy<2")  # pip's builds of the versions that JetPack 6 needs
TOLERANCE_BPM = 2


def install(work: Path, newest: bool) -> tuple[Path, Path]:
    """Arm's Python 3.10 and the bare dependencies. They are kept in `work` until pyproject.toml changes."""
    prefix, packages = work / "python", work / ("newest" if newest else "jetpack")
    if not (prefix / "bin/python3.10").exists():
        create = ["micromamba", "create", "-qy", "-p", prefix, "--platform", "linux-aarch64", "-c", "conda-forge"]
        subprocess.run([*create, "python=3.10"], check=True)
    wanted, record = (CHECKOUT / "pyproject.toml").read_bytes(), packages / "pyproject.toml"
    if not record.exists() or record.read_bytes() != wanted:
        shutil.rmtree(packages, ignore_errors=True)
        # Ubuntu 22.04 has glibc 2.35, and pip takes each tag literally.
        tags = [f"--platform=manylinux{glibc}_aarch64" for glibc in ("2014", *(f"_2_{n}" for n in range(17, 36)))]
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--no-warn-conflicts"]
        target = ["--target", packages, "--python-version=3.10", "--only-binary=:all:", *tags]
        subprocess.run([*pip, *target, CHECKOUT, *(() if newest else JETPACK_PINS)], check=True)
        record.write_bytes(wanted)
    return prefix, packages


def write_board(root: Path, online: int) -> None:
    """What Linux says about the processor. qemu looks for each absolute path under `root` before the host's."""

    def write(path: str, value: object) -> None:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{value}\n")

    folder = "sys/devices/system/cpu"
    for name, count in (("possible", CORES), ("present", CORES), ("online", online)):
        write(f"{folder}/{name}", f"0-{count - 1}")
    write(f"{folder}/kernel_max", 255)
    for core in range(CORES):
        cluster, rank = divmod(core, CLUSTER_CORES)
        neighbours = f"{core - rank}-{core - rank + CLUSTER_CORES - 1}"
        write(f"{folder}/cpu{core}/online", int(core < online))
        write(f"{folder}/cpu{core}/cpufreq/cpuinfo_max_freq", 2_201_600)  # the abort needs these of offline cores too
        write(f"{folder}/cpu{core}/cpufreq/cpuinfo_min_freq", 115_200)
        for name, value in (
            ("topology/core_id", rank),
            ("topology/physical_package_id", cluster),
            *((f"topology/{kind}_list", core) for kind in ("core_cpus", "thread_siblings")),
            *((f"topology/{kind}_list", neighbours) for kind in ("cluster_cpus", "core_siblings", "package_cpus")),
        ):
            write(f"{folder}/cpu{core}/{name}", value if core < online else "")  # a missing file would be the host's
    cortex_a78ae = {"implementer": "0x41", "architecture": 8, "variant": "0x0", "part": "0xd42", "revision": 1}
    about = "Features\t: fp asimd atomics fphp asimdhp cpuid asimdrdm asimddp\n"
    about += "".join(f"CPU {name}\t: {value}\n" for name, value in cortex_a78ae.items())
    write("proc/cpuinfo", "\n".join(f"processor\t: {core}\n{about}" for core in range(online)))
    if not (root / "lib").is_symlink():
        (root / "lib").symlink_to(ARM_LIBRARIES)


def write_launcher(work: Path, prefix: Path, packages: Path, online: int) -> Path:
    """A script that stands for Python on that board. Python takes it for `sys.executable`, so children work too."""
    write_board(root := work / f"board-{online}", online)
    launcher = prefix / "bin" / f"python-{online}-cores"
    settings = [f"PYTHONPATH={CHECKOUT}:{packages}", f"PYTHONPYCACHEPREFIX={work / 'bytecode'}", "PYTHONNOUSERSITE=1"]
    # The newest core that Debian 12's qemu has with the A78AE's instruction set.
    qemu = [QEMU, "-cpu", "neoverse-n1", "-L", root, "-0", launcher, prefix / "bin/python3.10"]
    launcher.write_text(f'#!/bin/sh\nulimit -c 0\nexec env {shlex.join(map(str, settings + qemu))} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def measure(python: Path, video: Path | None, true_bpm: float) -> tuple[float | None, str]:
    arguments = ["measure", str(video), "--json"] if video else ["demo", "--bpm", str(true_bpm)]
    output = subprocess.run([python, "-m", "rppg_edge", *arguments], stdout=subprocess.PIPE, text=True).stdout
    if video:
        result = json.loads(output or "{}")
        return next((face["heart_rate_bpm"] for face in result.get("faces", ())), None), result.get(
            "backend", "nothing"
        )
    rate, backend = re.search(r"Measured\D*([\d.]+)", output), re.search(r"lite on ([\w-]+)", output)
    return float(rate[1]) if rate else None, backend[1] if backend else "nothing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", nargs="?", type=Path, help="default: the painted clip of `rppg-edge demo`")
    parser.add_argument("--bpm", type=float, default=72, help="its true heart rate")
    parser.add_argument("--newest", action="store_true", help="pip's own choice of OpenCV and NumPy, not JetPack's")
    parser.add_argument("--doctor", action="store_true", help="also run `rppg-edge doctor` with cores off")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.add_argument("--work", type=Path, default=cache / "rppg-edge/emulated-orin", help="takes about 1 GB")
    options = parser.parse_args()
    if not (shutil.which(QEMU) and shutil.which("micromamba") and ARM_LIBRARIES.is_dir()):
        parser.error("qemu, Arm's C library or micromamba is missing; --help says how to get them")

    work, passed = options.work.resolve(), []
    prefix, packages = install(work, options.newest)
    print(", ".join(sorted(path.stem for path in packages.glob("*.dist-info"))), flush=True)
    for online, expected_backend in BACKEND_BY_CORES_ONLINE.items():
        python = write_launcher(work, prefix, packages, online)
        # The control: if this does not abort with cores off, the board is not mimicked well enough to prove anything.
        aborts = subprocess.run([python, "-c", "import onnxruntime"], capture_output=True).returncode == -signal.SIGABRT
        rate_bpm, backend = measure(python, options.video, options.bpm)
        right = rate_bpm is not None and abs(rate_bpm - options.bpm) <= TOLERANCE_BPM
        passed.append(right and backend == expected_backend and aborts == (online < CORES))
        print(
            f"{'ok' if passed[-1] else 'FAILED'}: {online} of {CORES} cores: {rate_bpm} bpm on {backend}; "
            f"a bare `import onnxruntime` {'aborts' if aborts else 'does not abort'}",
            flush=True,
        )
        if options.doctor and online < CORES:
            passed.append(subprocess.run([python, "-m", "rppg_edge", "doctor"]).returncode == 0)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
