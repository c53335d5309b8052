import ctypes
import hashlib
import os
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from rppg_edge.engines.cuda.plugin import library
from rppg_edge.errors import BackendError, InputError
from rppg_edge.support.cmake import find_cmake
from rppg_plugin import SOURCE_DIR, toolchain
from rppg_plugin.build import build_plugin
from rppg_plugin.cli import command
from rppg_plugin.kernel import Buffers, Kernel, Shape


@pytest.fixture(autouse=True)
def no_plugin(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("RPPG_EDGE_PLUGIN", raising=False)


@pytest.fixture(scope="module")
def built_from_wheel(nvcc, tmp_path_factory):
    """The kernel for Orin and Hopper, built by the command as a wheel installs it."""
    folder = tmp_path_factory.mktemp("wheel")
    repository = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=repository, check=True
    )
    site = folder / "site packages"
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    arguments = ["-m", "rppg_edge", "build-plugin", "--kernel-only", "--arch", "87,90", "-o", folder / "new" / "out"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, *arguments], cwd=site, env=environment, text=True)
    return Path(printed.strip())


def fake_headers(folder, major, minor):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "NvInferRuntime.h").write_text("#error not the real header\n")
    (folder / "NvInferVersion.h").write_text(f"#define NV_TENSORRT_MAJOR {major}\n#define NV_TENSORRT_MINOR {minor}\n")


def archs_in(binary):
    """The compute capability of each entry in the binary's CUDA fat binaries."""
    for magic in re.finditer(bytes.fromhex("50ed55ba01001000"), binary):
        at = magic.end() + 8
        end = at + struct.unpack_from("<Q", binary, magic.end())[0]
        while at < end:
            header_bytes, code_bytes, arch = struct.unpack_from("<4xIQ12xI", binary, at)
            yield arch
            at += header_bytes + code_bytes


def test_compiles_for_orin_and_hopper_from_a_wheel(built_from_wheel):
    archs = list(archs_in(built_from_wheel.read_bytes()))
    assert set(archs) == {87, 90}
    assert archs.count(90) == archs.count(87) + 1  # the wgmma path
    assert (built_from_wheel.parent / "tdconv.h").is_file()


def test_the_header_is_c(built_from_wheel, nvcc, tmp_path):
    source = tmp_path / "user.c"
    source.write_text(
        '#include "tdconv.h"\n'
        "int main(void) { RppgTdconvShape shape = {1, 8, 16, 16, 128, 1408};\n"
        "  return rppg_tdconv_weight_count(&shape) != 27 * 128 * 1408; }\n"
    )
    folder = built_from_wheel.parent
    options = ["-I", folder, built_from_wheel, "-Xlinker", f"-rpath={folder}"]
    subprocess.run([nvcc, source, *options, "-o", tmp_path / "user"], check=True)
    assert subprocess.run([tmp_path / "user"]).returncode == 0


@pytest.mark.parametrize(
    ("shape", "buffers", "cause"),
    [
        ((0, 8, 4, 4, 8, 8), (16, 32, 48, None, 64), "must be positive"),
        ((1 << 30, 1 << 30, 1 << 30, 4, 8, 8), (16, 32, 48, None, 64), "split the batch"),
        ((1, 8, 4, 33, 8, 8), (16, 32, 48, None, 64), "32 columns"),
        ((1, 8, 4, 4, 8, 12), (16, 32, 48, None, 64), "multiples of 8"),
        ((1, 8, 4, 4, 8, 8), (16, 32, None, None, 64), "must not be null"),
        ((1, 8, 4, 4, 8, 8), (16, 32, 48, 8, 64), "aligned"),
        ((1, 8, 4, 4, 8, 8), (16, 32, 48, 64, 64), "buffer of its own"),
    ],
)
def test_the_c_interface_refuses_before_it_launches(built_from_wheel, shape, buffers, cause):
    with pytest.raises(BackendError, match=cause):
        Kernel(built_from_wheel).enqueue(Shape(*shape), Buffers(*buffers), 0)


def test_the_cuda_runtime_stays_private(built_from_wheel):
    assert not hasattr(ctypes.CDLL(str(built_from_wheel)), "cudaLaunchKernel")


def test_arch_names(nvcc):
    assert toolchain.choose_archs(nvcc, ["8.7", "sm_90a, 80", "87"]) == [80, 87, 90]
    assert toolchain.choose_archs(nvcc, [])[:3] == [80, 86, 87]
    for name in ("75", "orin", "87 -G"):
        with pytest.raises(InputError, match="choose from 80, 86, 87"):
            toolchain.choose_archs(nvcc, [name])


def test_missing_tools_name_their_remedy(monkeypatch):
    monkeypatch.delenv("CUDACXX", raising=False)
    monkeypatch.setattr(toolchain.shutil, "which", lambda *_, **__: None)
    with pytest.raises(BackendError, match="pip install cmake"):
        find_cmake()
    with pytest.raises(BackendError, match="install CUDA Toolkit"):
        toolchain.find_nvcc()
    monkeypatch.setenv("CUDACXX", "nowhere/nvcc")
    with pytest.raises(BackendError, match="CUDACXX names nowhere/nvcc"):
        toolchain.find_nvcc()


def test_headers_must_exist_and_be_new_enough(tmp_path):
    with pytest.raises(BackendError, match=r"libnvinfer-dev.*--tensorrt-root"):
        build_plugin(tensorrt_root=tmp_path)
    fake_headers(tmp_path / "include", 8, 6)
    with pytest.raises(BackendError, match=r"TensorRT 8\.6, and the plugin needs 10\.3"):
        build_plugin(tensorrt_root=tmp_path)
    fake_headers(tmp_path / "include", 10, 13)
    for root in (tmp_path, tmp_path / "include"):
        assert toolchain.find_tensorrt_headers(root) == tmp_path / "include"


def test_a_failed_build_gives_its_cause_and_keeps_the_old_library(nvcc, tmp_path):
    library.cached_plugin().write_bytes(b"old")
    fake_headers(tmp_path / "include", 10, 3)
    with pytest.raises(BackendError, match=r"not the real header.*build\.log"):
        build_plugin(archs=["87"], tensorrt_root=tmp_path)
    assert library.require_plugin().read_bytes() == b"old"


@pytest.mark.parametrize(("name", "options"), [("tdconv.h", ["--kernel-only"]), (library.PLUGIN_FILE, [])])
def test_a_users_own_file_is_kept(tmp_path, name, options):
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(command, ["-o", str(tmp_path), *options])
    assert result.exit_code == 2 and "--overwrite" in result.output
    assert (tmp_path / name).read_text() == "mine"


def test_kernel_only_needs_a_folder():
    result = CliRunner().invoke(command, ["--kernel-only"])
    assert result.exit_code == 2
    assert "needs -o" in result.output


def test_finding_the_plugin(monkeypatch, tmp_path):
    with pytest.raises(BackendError, match="rppg-edge build-plugin"):
        library.require_plugin()
    monkeypatch.setenv("RPPG_EDGE_PLUGIN", str(tmp_path))
    with pytest.raises(BackendError, match="does not exist"):
        library.find_plugin()
    (tmp_path / library.PLUGIN_FILE).touch()
    assert library.find_plugin() == tmp_path / library.PLUGIN_FILE


def test_a_build_of_other_sources_is_not_found(monkeypatch):
    sources = b"".join(path.read_bytes() for path in sorted(SOURCE_DIR.rglob("*.*")))
    assert hashlib.sha256(sources).hexdigest()[:16] == library.SOURCES_DIGEST, "the sources changed, so change it too"
    library.cached_plugin().touch()
    assert library.find_plugin()
    monkeypatch.setattr(library, "SOURCES_DIGEST", "another release's")
    assert library.find_plugin() is None
