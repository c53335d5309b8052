import itertools
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rppg_edge.errors import BackendError, InputError, ModelError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.recipes import loop
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.recipes.paper import Schedule
from rppg_training.recipes.tda_phys import TdaPhysRecipe
from tests.recipes import small_run as script
from tests.recipes.small_run import STEPS, NoiseClips, small_run


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.safetensors"


def same(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def interrupt_at(index):
    def on_step(step):
        if step.index == index:
            raise KeyboardInterrupt

    return on_step


def test_the_seed_decides_the_result(tmp_path):
    first, again, other = (tmp_path / f"{name}.safetensors" for name in "abc")
    for path, seed in ((first, 1), (again, 1), (other, 2)):
        small_run(path, seed=seed, max_steps=2)
    assert same(first, again)
    assert not same(first, other)


def test_a_killed_run_resumes_to_the_same_result(output):
    assert subprocess.run([sys.executable, script.__file__, output, "4"]).returncode == -signal.SIGKILL
    assert not output.exists()

    steps = []
    small_run(output, lambda step: steps.append(step.index))
    small_run(unbroken := output.with_stem("unbroken"))

    assert steps[:2] == [4, 5]
    assert same(output, unbroken)
    assert not list(output.with_suffix(".run").glob("*.safetensors"))


def test_a_frozen_backbone_is_left_out_of_the_state_and_yet_resumes(output):
    def run(path, on_step):
        def make_recipe(device):
            return TdaPhysRecipe(
                TdaPhys(TdaPhysConfig("tiny", crop_px=4)), NoiseClips(on_step, 4), Schedule(1, 1e-3, 2)
            )

        train(make_recipe, RunOptions(path, device="cpu", max_steps=3, save_every_s=0))

    with pytest.raises(KeyboardInterrupt):
        run(output, interrupt_at(1))
    assert not any("backbone.blocks" in name for name in load_file(output.with_suffix(".run") / "resume.safetensors"))
    run(output, interrupt_at(0))
    run(unbroken := output.with_stem("unbroken"), interrupt_at(-1))
    assert same(output, unbroken)


def test_two_processes_end_with_equal_weights(output):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, *loopback, script.__file__, output, "-1"], check=True, timeout=900)
    small_run(alone := output.with_stem("alone"), max_steps=STEPS // 2)

    assert same(output.with_stem("process-0"), output.with_stem("process-1"))
    assert same(output.with_stem("process-0"), output)
    assert not same(output, alone)
    (run,) = load_checkpoint(output).provenance["training"]
    assert (run["processes"], run["steps"]) == (2, STEPS // 2)


def test_another_command_or_a_damaged_state_does_not_resume(output):
    with pytest.raises(KeyboardInterrupt):
        small_run(output, interrupt_at(1))
    with pytest.raises(InputError, match="differs in learning_rate, seed"):
        small_run(output, learning_rate=1, seed=7)
    state = output.with_suffix(".run") / "resume.safetensors"
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(ModelError, match="damaged"):
        small_run(output)


def test_a_diverged_run_leaves_the_earlier_checkpoint(output):
    output.write_bytes(b"earlier")
    with pytest.raises(ModelError, match="diverged"):
        small_run(output, learning_rate=1e30, save_every_s=60)
    assert output.read_bytes() == b"earlier"


def test_a_step_limit_shrinks_the_schedule_and_the_losses_are_logged(output):
    progress = []
    small_run(output, lambda step: progress.append(step.progress), max_steps=4, precision="bf16")
    assert progress[:4] == [0, 0.25, 0.5, 0.75]
    events = EventAccumulator(str(output.with_suffix(".run"))).Reload()
    assert events.Scalars("loss")[-1].step == 4
    assert 0 < events.Scalars("ipr")[-1].value < 1


def test_a_time_limit_shrinks_the_schedule_and_still_saves(output, monkeypatch):
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=itertools.count(0, 30).__next__))
    progress = []
    small_run(output, lambda step: progress.append(step.progress), max_minutes=1)
    assert progress[:2] == [0, 0.5]
    assert load_checkpoint(output).provenance["training"][0]["steps"] == 2


def test_what_cannot_work_is_refused_before_any_training(output):
    with pytest.raises(InputError, match="safetensors"):
        RunOptions(output.with_suffix(".pt"))
    with pytest.raises(InputError, match="does not exist"):
        RunOptions(output.parent / "absent" / output.name)
    with pytest.raises(BackendError, match="needs a GPU"):
        RunOptions(output, device="cpu", precision="fp16")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_fp16_resumes_on_a_gpu(output):
    with pytest.raises(KeyboardInterrupt):
        small_run(output, interrupt_at(3), device="cuda", precision="fp16")
    steps = []
    network = small_run(output, lambda step: steps.append(step.index), device="cuda", precision="fp16")
    assert steps[:3] == [3, 4, 5]
    assert network.end.weight.is_cuda
