import random
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from benchmarks.gpu.tdconv_reference import BACKBONES, SIDE_WIDTH, Layer, OnKernel, relative_error
from rppg_plugin.kernel import Kernel

pytestmark = pytest.mark.gpu

TOLERANCE = 2e-3
LAYERS = {
    f"{name}-{ins}-{outs}": (grid, ins, outs)
    for name, (grid, width) in BACKBONES.items()
    for ins, outs in ((SIDE_WIDTH, width), (width, SIDE_WIDTH))
}


@pytest.fixture
def kernel(gpu_library):
    torch.manual_seed(0)
    return Kernel(gpu_library)


def poisoned(*shape, dtype=torch.half):
    return torch.full(shape, torch.nan, dtype=dtype, device="cuda")


def worst_error(kernel, layer, batch):
    """Over both paths, with and without a workspace and a residual."""
    outs, ins = layer.weight.shape[:2]
    tokens, residual = layer.random_tokens(batch, ins), layer.random_tokens(batch, outs)
    expected, run = layer.published(tokens), OnKernel(kernel, layer)
    errors = []
    for portable in (False, True):
        for workspace in (poisoned(kernel.workspace_bytes() // 4, dtype=torch.float32), None):
            for added, answer in ((None, expected), (residual, expected + residual)):
                output = run(tokens, poisoned(*expected.shape), workspace, added, portable)
                errors += [relative_error(output, answer), float((output - answer).norm() / answer.norm())]
    return float(torch.tensor(errors).max())  # unlike max(), this keeps a NaN


@pytest.mark.parametrize("variant", ["temporal", "full"])
@pytest.mark.parametrize("batch", [1, 19])
@pytest.mark.parametrize("name", LAYERS)
def test_matches_two_convolutions_in_float64(kernel, name, batch, variant, record_property):
    error = worst_error(kernel, Layer.random(*LAYERS[name], variant, "cuda"), batch)
    record_property("error", error)
    assert error < TOLERANCE


def test_any_grid_and_width(kernel):
    """Grids that are all border, and channel counts and batches that end inside a tile."""
    choose = random.Random(0).choice
    cases = [((1, 1, 1), 8, 8, 1), ((2, 3, 32), 72, 136, 40), ((1, 16, 16), 64, 128, 3), ((8, 2, 2), 32, 16, 19)]
    for _ in range(30):
        grid = (choose([1, 2, 3, 8]), choose([1, 2, 7, 33]), choose([1, 2, 5, 31, 32]))
        cases.append((grid, choose([8, 56, 64, 200, 1024]), choose([8, 40, 128, 264]), choose([1, 2, 7])))
    for grid, ins, outs, batch in cases:
        error = worst_error(kernel, Layer.random(grid, ins, outs, "full", "cuda"), batch)
        assert error < TOLERANCE, (grid, ins, outs, batch)


@pytest.mark.parametrize("portable", [False, True])
def test_a_nan_reaches_its_neighbours_and_no_further(kernel, portable):
    layer = Layer.random((8, 14, 14), 128, 384, device="cuda")
    tokens = layer.random_tokens(2, 128)
    tokens[0, -1, 5] = torch.nan  # next in memory to the second window's first token
    output = OnKernel(kernel, layer)(tokens, torch.zeros(2, 1568, 384).half().cuda(), portable=portable)
    expected = torch.zeros(2, 8, 14, 14, 384, dtype=torch.bool)
    expected[0, -2:, -2:, -2:] = True
    assert torch.equal(output.isnan().cpu(), expected.flatten(1, 3))


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("batch", [1, 19])
@pytest.mark.parametrize("name", ["giant-128-1408", "giant-1408-128"])
def test_results_repeat_bit_for_bit(kernel, name, batch, portable):
    grid, ins, outs = LAYERS[name]
    layer = Layer.random(grid, ins, outs, device="cuda")
    run, tokens = OnKernel(kernel, layer), layer.random_tokens(batch, ins)
    workspace = poisoned(kernel.workspace_bytes() // 2)
    first = run(tokens, poisoned(batch, 2048, outs), workspace, portable=portable)
    for _ in range(50):
        assert torch.equal(run(tokens, poisoned(batch, 2048, outs), workspace, portable=portable), first)


@pytest.fixture(scope="module")
def exerciser(gpu_library, compile_program):
    return compile_program("exercise_kernel", gpu_library, "-Xlinker", f"-rpath={gpu_library.parent}")


@pytest.mark.parametrize("tool", ["memcheck", "initcheck", "synccheck", "racecheck"])
def test_clean_under_compute_sanitizer(exerciser, nvcc, tool):
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(Path(nvcc).with_name("compute-sanitizer"))
    if not sanitizer:
        pytest.skip("compute-sanitizer is not installed")
    # Ragged edges; several slabs and splits; more tiles than multiprocessors.
    shapes = [(1, 1, 1, 1, 8, 8), (2, 3, 5, 32, 200, 136), (19, 8, 14, 14, 8, 8)]
    if tool != "racecheck":  # which would take minutes over these
        shapes += [(batch, *grid, ins, outs) for grid, ins, outs in LAYERS.values() for batch in (1, 19)]
    command = [sanitizer, "--tool", tool, "--error-exitcode", "1", exerciser, *(",".join(map(str, s)) for s in shapes)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[:4000] + result.stderr
    assert "SUMMARY: 0 " in result.stdout
