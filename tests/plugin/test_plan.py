"""How the work is cut up, for GPUs from the smallest Orin to an H100."""

import itertools
import subprocess

import pytest

from rppg_plugin import SOURCE_DIR

# hopper, multiprocessors, shared bytes a block
GPUS = {
    "orin-nano": (0, 4, 163 * 1024),
    "agx-orin": (0, 16, 163 * 1024),
    "rtx-3090": (0, 82, 99 * 1024),
    "a100": (0, 108, 163 * 1024),
    "h100": (1, 132, 227 * 1024),
}


@pytest.fixture(scope="module")
def plans(compile_program):
    program = compile_program("print_plan", SOURCE_DIR / "kernel" / "plan.cpp")

    def run(gpu, cases):
        lines = "\n".join(" ".join(map(str, (*GPUS[gpu], *case))) for case in cases)
        printed = subprocess.run([program], input=lines, capture_output=True, text=True, check=True).stdout
        return [tuple(map(int, line.split())) for line in printed.splitlines()]

    return run


@pytest.mark.parametrize("gpu", GPUS)
def test_plans_fit_shared_memory_and_the_workspace(plans, gpu):
    widths = [8, 128, 1408, 8192]
    cases = list(itertools.product([0, 1 << 16, 1 << 24], [1, 19], [1, 8], [1, 16], [1, 16, 32], widths, widths))
    for case, (splits, _, shared_bytes) in zip(cases, plans(gpu, cases), strict=True):
        workspace_bytes, batch, frames, rows, columns, _, outs = case
        assert shared_bytes <= GPUS[gpu][2]
        assert splits == 1 or 4 * splits * batch * frames * rows * columns * outs <= workspace_bytes


@pytest.mark.parametrize("gpu", GPUS)
def test_128_output_channels_fill_the_gpu(plans, gpu):
    multiprocessors = GPUS[gpu][1]
    [(_, tasks, _)] = plans(gpu, [(multiprocessors << 17, 1, 8, 16, 16, 1408, 128)])
    waves = -(-tasks // multiprocessors)
    assert tasks / (waves * multiprocessors) > 0.8
