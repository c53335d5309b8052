"""Run in a process of its own, because NVIDIA's libraries can abort it, and register their types process-wide."""

import inspect
import re
import sys
import warnings
from enum import Enum
from importlib import import_module
from pathlib import Path


def build(trt, cache, *models):
    """The product's own rewrite and build code, with NVIDIA's parser and builder as `tensorrt`."""
    sys.modules["tensorrt"] = trt
    warnings.filterwarnings("ignore", ".*Timing cache operations are no-ops in TensorRT-RTX")  # TensorRT keeps them
    from rppg_edge.engines.cuda.batches import batch_sizes_for
    from rppg_edge.engines.cuda.builder import build_plan
    from rppg_edge.engines.cuda.rewrites import graph_for_tensorrt
    from rppg_edge.engines.manifest import read_manifest
    from rppg_edge.errors import BackendError

    for path in map(Path, models):
        manifest = read_manifest(path)
        graph = graph_for_tensorrt(path, half=manifest.precision == "fp32")
        print(
            "built",
            path.name,
            len(build_plan(graph, path, batch_sizes_for(manifest, 1 << 40)[:2], 1 << 30, Path(cache))),
        )
    try:
        build_plan(graph[:1000], path, [1], 1 << 30, Path(cache))
    except BackendError as error:
        print(error)


def compare(trt):
    """Every public name of the stand-in exists in the real bindings, and every method has a real signature."""
    from tests.gpu import stand_in

    def compare_class(fake, real):
        names = fake.__members__ if issubclass(fake, Enum) else vars(fake)
        for name in names:
            if name.startswith("_") and name != "__init__":
                continue
            member, real_member = getattr(fake, name), getattr(real, name)
            if inspect.isclass(member):
                compare_class(member, real_member)
            elif inspect.isfunction(member):
                parameters = inspect.signature(member).parameters.values()
                ours = [(entry.name, entry.default is not entry.empty) for entry in parameters]
                assert ours in real_signatures(real_member), (name, ours, real_member.__doc__)
                print("matches", fake.__name__, name)
            elif not issubclass(fake, Enum):
                assert isinstance(real_member, property), name

    for name, fake in vars(stand_in).items():
        if inspect.isclass(fake) and fake.__module__ == stand_in.__name__:
            compare_class(fake, getattr(trt, name))
    assert (trt.float16.itemsize, trt.float32.itemsize) == (2, 4)  # the stand-in gives NumPy's types for these


def real_signatures(method):
    """Each overload's parameter names, and whether they have defaults, from pybind11's docstring."""
    overloads = re.findall(r"\((self: .*)\) -> ", method.__doc__)
    return [[(name, " = " in rest) for name, rest in re.findall(r"(?:^|, )(\w+): ([^,]*)", text)] for text in overloads]


if __name__ == "__main__":
    {"build": build, "compare": compare}[sys.argv[1]](import_module(sys.argv[2]), *sys.argv[3:])
