"""Where the built plugin lives, and loading it into TensorRT."""

import ctypes
import os
from pathlib import Path
from typing import Any

from rppg_edge.engines.cuda.plugin import PLUGIN_NAME, PLUGIN_NAMESPACE, PLUGIN_VERSION
from rppg_edge.errors import BackendError
from rppg_edge.support.files import cache_dir

PLUGIN_FILE = "librppg_tdconv_plugin.so"
SOURCES_DIGEST = "38d1f0cf5c7fa159"  # of `rppg_plugin`'s native sources; a test keeps it current
_REBUILD = "run `rppg-edge build-plugin` on this machine"


def cached_plugin() -> Path:
    """Where a build of this release's sources is kept, so that an upgrade never picks up an older one."""
    return cache_dir("plugin") / f"{SOURCES_DIGEST}-{PLUGIN_FILE}"


def find_plugin() -> Path | None:
    """The library that RPPG_EDGE_PLUGIN names (a file, or its folder), or else the last one built, if any."""
    if named := os.environ.get("RPPG_EDGE_PLUGIN"):
        path = Path(named) / PLUGIN_FILE if Path(named).is_dir() else Path(named)
        if not path.is_file():
            raise BackendError(f"RPPG_EDGE_PLUGIN leads to {path}, which does not exist; correct or unset it")
        return path.resolve()
    path = cached_plugin()
    return path if path.is_file() else None


def require_plugin() -> Path:
    if (path := find_plugin()) is None:
        raise BackendError(f"the TensorRT plugin has not been built; {_REBUILD}, or use --cdc fold")
    return path


def load_plugin(tensorrt: Any, path: Path) -> None:
    """Register the plugin with the `tensorrt` module, as both parsing and loading an engine need. Safe to repeat."""
    registry = tensorrt.get_plugin_registry()
    # A second load_library fails just as a bad file does.
    if _is_registered(registry):
        return
    try:
        built_for = ctypes.CDLL(str(path.resolve())).rppg_plugin_tensorrt_major()
    except (OSError, AttributeError) as error:
        raise BackendError(f"cannot load the plugin ({error}); {_REBUILD}") from error
    if built_for != int(tensorrt.__version__.split(".")[0]):
        raise BackendError(
            f"{path} was built for TensorRT {built_for}, not {tensorrt.__version__}; "
            f"{_REBUILD}, with this version's headers as --tensorrt-root"
        )
    if registry.load_library(str(path.resolve())) is None or not _is_registered(registry):
        raise BackendError(f"TensorRT found no {PLUGIN_NAME} version {PLUGIN_VERSION} in {path}; {_REBUILD}")


def _is_registered(registry: Any) -> bool:
    return registry.get_creator(PLUGIN_NAME, PLUGIN_VERSION, PLUGIN_NAMESPACE) is not None
