"""The library as a maker gets it: built by its one command, and used from programs outside the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from rppg_capi import bridge, build
from rppg_edge import BackendError, Frame, Guide, Monitor, SpotCheck, __version__
from rppg_edge.frames import PIXEL_FORMATS
from rppg_edge.painting import Person, painted_scene
from rppg_edge.readings import SLOW_VITALS
from tests.faces.scenes import encoded

HERE = Path(__file__).parent
BUILD = sys.executable, "-m", "rppg_edge", "build-c-api", "-o"
WIDTH, HEIGHT, RATE_HZ = 256, 240, 15


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not os.environ.get("CI") and not (shutil.which("cmake") and shutil.which("c++")):
        pytest.skip("CMake and a C++ compiler are needed")
    folder = tmp_path_factory.mktemp("c api")
    (folder / "built/lib").mkdir(parents=True)
    (folder / "built/lib/librppg_edge.so").write_bytes(b"rppg_last_error")  # 0.2.0's was a plain file
    succeed(*BUILD, folder / "built")
    return (folder / "built").rename(folder / "moved")


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    folder = shutil.copytree(HERE.parents[1] / "examples" / "cpp", tmp_path_factory.mktemp("example") / "source")
    succeed("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", folder / "build")
    return folder / "build" / "read_nv12"


@pytest.fixture(scope="module")
def frames():
    scene = painted_scene([Person(81, (128, 120), 110)], np.arange(10 * RATE_HZ) / RATE_HZ, WIDTH, HEIGHT)
    return [(encoded(bgr, "nv12"), float(time_s)) for bgr, time_s in scene]


@pytest.fixture(scope="module")
def raw(frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("raw") / "face.nv12"
    np.stack([frame for frame, _ in frames]).tofile(path)
    return path


def compiled(source, prefix, folder, *options):
    succeed("cc", "-std=c11", "-Wall", "-Werror", HERE / source, f"-I{prefix}/include", "-o", folder / "host", *options)
    return folder / "host"


def printed(vitals):
    rate_bpm = vitals.heart_rate_bpm
    return f"{rate_bpm:.2f} bpm, confidence {vitals.confidence:.3f}" if rate_bpm else str(vitals.status)


def test_the_example_gives_pythons_readings(example, frames, raw):
    with Monitor() as monitor:
        readings = [reading for frame in frames for reading in monitor.push(*frame, "nv12")] + monitor.flush()
    assert readings[-1].heart_rate_bpm == pytest.approx(81, abs=1)
    with raw.open() as pixels:
        lines = succeed(example, WIDTH, HEIGHT, RATE_HZ, stdin=pixels).splitlines()
    assert lines == [f"{reading.time_s:.2f} s, face {reading.face_id}: {printed(reading)}" for reading in readings]


def test_the_example_gives_pythons_spot_check(example, frames, raw):
    with SpotCheck(8) as check:
        state = [check.push(*frame, "nv12") for frame in frames][-1]
    with raw.open() as pixels:
        lines = succeed(example, WIDTH, HEIGHT, RATE_HZ, 8, stdin=pixels).splitlines()
    assert lines[-2:] == ["100% Done.", printed(state.result)]


def test_a_c_host_with_threads_bad_input_and_its_own_signals(prefix, raw, tmp_path):
    host = compiled("host.c", prefix, tmp_path, f"-L{prefix}/lib", "-lrppg_edge", "-lm", "-pthread")
    env = os.environ | {"LD_LIBRARY_PATH": f"{prefix}/lib", "PYTHONFAULTHANDLER": "1", "LC_ALL": "C.UTF-8"}
    output = succeed(host, raw, WIDTH, HEIGHT, RATE_HZ, 73, 65, 110, env=env)
    rates_bpm, beats, samples = np.array([line.split() for line in output.splitlines()], float).T
    assert rates_bpm == pytest.approx([81] * 3, abs=1)
    assert samples / 30 * 81 / 60 == pytest.approx(beats, abs=2.5)
    assert min(beats) > 6


def reasons(vitals):
    return f"why {','.join(vitals.why_missing.get(name, '') for name in SLOW_VITALS)}"


def test_a_host_built_by_pkg_config_gets_pythons_faces_guidance_and_result_in_a_region(prefix, tmp_path):
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    env = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "PYTHONFAULTHANDLER": "1"}
    flags = shlex.split(succeed("pkg-config", "--cflags", "--libs", f"rppg_edge = {__version__}", env=env))
    succeed("cc", "-std=c11", "-Wall", "-Werror", HERE / "scene.c", "-o", tmp_path / "scene", *flags)
    people = [Person(60, (100, 100), 88), Person(96, (300, 100), 88, seed=1)]
    scene = painted_scene(people, np.arange(8 * RATE_HZ) / RATE_HZ, 400, 200)
    video = [(encoded(bgr, "nv12"), float(time_s)) for bgr, time_s in scene]
    np.stack([pixels for pixels, _ in video]).tofile(tmp_path / "two.nv12")

    expected, guide, region = [__version__], Guide(), (0.5, 0, 0.5, 1)
    with Monitor(region=region) as monitor, SpotCheck(7, region=region) as check:
        for pixels, time_s in video:
            check.push(frame := Frame(pixels, "nv12"), time_s)
            readings = monitor.push(frame, time_s)
            guidance = guide.update(frame, time_s, monitor.faces, readings)
            expected.append(f"{guidance.code} {guidance.text}")
            for face in monitor.faces:
                square = f"{face.x_px:.3f} {face.y_px:.3f} {face.size_px:.3f} {face.roll_rad:.3f}"
                expected.append(f"face {face.face_id} {square} {face.visible:d}")
            expected += map(reasons, readings)
        result = check.flush().result
    assert result.heart_rate_bpm == pytest.approx(96, abs=2)
    numbers = result.heart_rate_bpm, result.lowest_bpm, result.highest_bpm, result.trusted_s
    expected += [" ".join(f"{number:.2f}" for number in numbers), reasons(result)]

    # A device needs only the file that the SONAME names.
    shutil.copy(prefix / "lib/librppg_edge.so.1", tmp_path)
    with (tmp_path / "two.nv12").open() as pixels:
        env |= {"LD_LIBRARY_PATH": str(tmp_path)}
        assert succeed(tmp_path / "scene", 400, 200, RATE_HZ, 0.5, stdin=pixels, env=env).splitlines() == expected


def test_a_program_that_was_linked_before_the_structs_grew_is_told_to_compile_again(prefix, tmp_path):
    (tmp_path / "old.c").write_text("void rppg_monitor_create() {} void rppg_last_error() {}")
    (tmp_path / "host.c").write_text(
        "#include <rppg_edge.h>\n#include <stdio.h>\n"
        "int main() { rppg_monitor* m; int error = rppg_monitor_create(0, &m); puts(rppg_last_error()); return error; }"
    )
    succeed("cc", "-shared", "-fPIC", tmp_path / "old.c", "-o", tmp_path / "librppg_edge.so")
    host = compiled(tmp_path / "host.c", prefix, tmp_path, f"-L{tmp_path}", "-lrppg_edge")
    result = run(host, env=os.environ | {"LD_LIBRARY_PATH": f"{prefix}/lib"})
    assert (result.returncode, result.stderr) == (3, "")
    assert "compile it again" in result.stdout


def test_a_library_that_cannot_start_is_not_called_built(prefix, tmp_path):
    (tmp_path / "cv2.py").write_text("raise ModuleNotFoundError(\"No module named 'cv2'\")")
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    result = run(*BUILD, tmp_path / "out", env=os.environ | {"PYTHONPATH": paths})
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot start" in result.stderr and "opencv-python-headless" in result.stderr
    assert not any((tmp_path / "out").iterdir())


def test_it_can_be_loaded_as_a_plugin(prefix, tmp_path):
    succeed(compiled("plugin_host.c", prefix, tmp_path, "-ldl"), prefix / "lib" / "librppg_edge.so")


@pytest.mark.parametrize(
    ("variable", "cause"), [("RPPG_EDGE_PYTHON", "no Python at"), ("PYTHONHOME", "PYTHONHOME is unset")]
)
def test_a_python_that_cannot_start_is_an_error_and_not_an_abort(example, variable, cause, tmp_path):
    result = run(example, 64, 48, 30, env=os.environ | {variable: str(tmp_path / "missing")}, input="")
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_python_without_the_package_is_named(example, tmp_path):
    succeed(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    result = run(example, 64, 48, 30, env={"RPPG_EDGE_PYTHON": str(tmp_path / "bin" / "python")}, input="")
    assert result.returncode == 1
    assert f"cannot load rppg-edge in {tmp_path}" in result.stderr


def test_a_python_without_a_shared_library_gets_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(build, "find_cmake", lambda: "cmake")
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(BackendError, match=r"libpython3.*--enable-shared"):
        build.build_c_api(tmp_path)


def test_a_library_from_another_release_is_refused():
    with pytest.raises(BackendError, match="build-c-api"):
        bridge.start("0.0.1")


@pytest.mark.parametrize("pixel_format", [*PIXEL_FORMATS, "gray16"])
def test_pointers_become_views_of_bottom_up_padded_planes(pixel_format):
    bgr = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    data = encoded(bgr, "gray") * np.uint16(257) if pixel_format == "gray16" else encoded(bgr, pixel_format)
    chroma = data[12:].reshape(2, 6, 8) if pixel_format == "i420" else [data[12:]] if len(data) > 12 else []
    planes = [np.pad(plane.reshape(len(plane), -1)[::-1], [(0, 0), (0, 6)])[::-1] for plane in (data[:12], *chroma)]
    addresses, strides = zip(*((plane.ctypes.data, plane.strides[0]) for plane in planes), strict=True)
    frame = bridge._frame((pixel_format, 16, 12, addresses, strides, None, 0))
    assert np.array_equal(frame.to_bgr(), Frame(data, pixel_format).to_bgr())
    assert np.shares_memory(frame.planes[0].pixels, planes[0])
