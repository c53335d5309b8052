"""The training loop. Accelerate does devices, mixed precision and runs under torchrun."""

import atexit
import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import broadcast, send_to_device, set_seed
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from rppg_edge import ModelError
from rppg_training.checkpoints import save_checkpoint
from rppg_training.networks.streaming import Network
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.options import RunOptions as RunOptions
from rppg_training.recipes.resume import Position, RunState, changing_tensors

_LOG_EVERY_S = 1.0  # reading a loss makes the host wait for the device, so it is not done every step
_WAIT_FOR_MAIN = timedelta(hours=24)  # the other processes wait while the main one crops a dataset


def train(
    make_recipe: Callable[[torch.device], Recipe],
    options: RunOptions,
    choose: Callable[[Network], Network] = lambda trained: trained,
) -> Network:
    """Build the recipe under the seed, run or resume it, and write the network that `choose` returns."""
    accelerator = Accelerator(
        cpu=options.device == "cpu" or not torch.cuda.is_available(),
        mixed_precision="no" if options.precision == "fp32" else options.precision,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_WAIT_FOR_MAIN)],
    )
    try:
        set_seed(options.seed)
        with accelerator.main_process_first():
            recipe = make_recipe(accelerator.device).to(accelerator.device)
        _Run(recipe, options, accelerator).run(choose)
    finally:
        if accelerator.use_distributed:
            atexit.register(accelerator.end_training)  # not sooner: a table's next run needs the process group
        else:
            AcceleratorState._reset_state(reset_partial_state=True)  # or a later run would inherit this device
    return recipe.network


class _Run:
    def __init__(self, recipe: Recipe, options: RunOptions, accelerator: Accelerator) -> None:
        self.recipe, self.options, self.accelerator = recipe, options, accelerator
        full_steps = math.ceil(recipe.total_steps / accelerator.num_processes)
        self.total_steps = min(full_steps, options.max_steps or full_steps)
        optimizer = recipe.make_optimizer()
        self.base_rates = [group["lr"] for group in optimizer.param_groups]
        self.settings = recipe.settings | {
            "seed": options.seed,
            "steps": self.total_steps,
            "precision": options.precision,
            "processes": accelerator.num_processes,
        }
        identity = self.settings | asdict(recipe.network.config) | {"max_minutes": options.max_minutes}
        self.state = RunState(options.run_dir / "resume.safetensors", identity, recipe, optimizer, accelerator.scaler)
        self.position = self.state.restore()
        self.module, self.optimizer = accelerator.prepare(recipe, optimizer)

    def run(self, choose: Callable[[Network], Network]) -> None:
        main = self.accelerator.is_main_process
        log = _Log(self.options, self.position, self.total_steps, self.accelerator.device) if main else None
        self.module.train()
        saved_s = self.position.elapsed_s
        start_s = time.monotonic() - saved_s
        try:
            for step, batch in self._batches():
                metrics = self._optimise(step, batch)
                self.position = Position(step.index + 1, self._agreed(time.monotonic() - start_s))
                if log:
                    log.add(metrics, self.position)
                    if self.position.elapsed_s - saved_s >= self.options.save_every_s:
                        self._require_finite()
                        self.state.save(self.position)
                        saved_s = self.position.elapsed_s
        finally:
            if log:
                log.close()
        broadcast(list(self.recipe.buffers()))  # each process took its last batch statistics alone
        self.recipe.eval()
        if main:
            self._save(choose)
        self.accelerator.wait_for_everyone()

    def _batches(self) -> Iterator[tuple[Step, Any]]:
        ahead = self.recipe.prefetch_steps
        pending: dict[int, Future[Any]] = {}
        with ThreadPoolExecutor(max(ahead, 1)) as pool:
            while (step := self._step(self.position.steps_done)).progress < 1:
                torch.default_generator.manual_seed(step.seed)
                if self.accelerator.device.type == "cuda":
                    torch.cuda.manual_seed(step.seed)
                if not ahead:
                    yield step, self.recipe.make_batch(step)
                    continue
                for index in range(step.index + len(pending), min(step.index + ahead + 1, self.total_steps)):
                    pending[index] = pool.submit(self.recipe.make_batch, self._step(index))
                yield step, pending.pop(step.index).result()

    def _step(self, index: int) -> Step:
        progress = index / self.total_steps
        if self.options.max_minutes:
            progress = max(progress, self.position.elapsed_s / (60 * self.options.max_minutes))
        process = self.accelerator.process_index
        seed = int(np.random.SeedSequence([self.options.seed, index, process]).generate_state(1)[0])
        return Step(index, progress, seed, process, self.accelerator.num_processes)

    def _optimise(self, step: Step, batch: Any) -> dict[str, Tensor]:
        scale = self.recipe.learning_rate_scale(step.progress)
        for group, rate in zip(self.optimizer.param_groups, self.base_rates, strict=True):
            group["lr"] = rate * scale
        metrics: dict[str, Tensor] = self.module(send_to_device(batch, self.accelerator.device, True), step)
        self.accelerator.backward(metrics["loss"])
        if self.recipe.max_gradient_norm:
            self.accelerator.clip_grad_norm_(self.recipe.parameters(), self.recipe.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return metrics

    def _agreed(self, elapsed_s: float) -> float:
        """Under a time limit the clock drives the schedule, so all processes must read the same one."""
        if not self.options.max_minutes or self.accelerator.num_processes == 1:
            return elapsed_s
        return float(broadcast(torch.tensor(elapsed_s, device=self.accelerator.device)))

    def _require_finite(self) -> None:
        if not all(tensor.isfinite().all() for tensor in changing_tensors(self.recipe).values()):
            raise _diverged(self.position.steps_done)

    def _save(self, choose: Callable[[Network], Network]) -> None:
        self._require_finite()
        network = self.recipe.network
        run = self.settings | {"steps": self.position.steps_done}
        network.provenance = network.provenance | {"training": [*network.provenance.get("training", []), run]}
        with torch.no_grad():
            self.recipe.finish()
            save_checkpoint(choose(self.recipe.network), self.options.output)
        self.state.path.unlink(missing_ok=True)


def _diverged(steps_done: int) -> ModelError:
    return ModelError(f"training diverged by step {steps_done}; lower the learning rate, or use --precision fp32")


class _Log:
    """The progress bar and TensorBoard, fed with means over about a second."""

    def __init__(self, options: RunOptions, position: Position, total_steps: int, device: torch.device) -> None:
        self.writer = SummaryWriter(str(options.run_dir), purge_step=position.steps_done + 1)
        action = "Resuming" if position.steps_done else "Training"
        self.bar = tqdm(
            desc=f"{action} {options.output.stem} on {device}",
            total=total_steps,
            initial=position.steps_done,
            unit="step",
            mininterval=0.1 if sys.stderr.isatty() else 30,  # a log file keeps every line
        )
        self.rows: list[dict[str, Tensor]] = []
        self.logged = self.latest = position

    def add(self, metrics: dict[str, Tensor], position: Position) -> None:
        self.rows.append({name: value.detach() for name, value in metrics.items()})
        self.latest = position
        if position.elapsed_s - self.logged.elapsed_s >= _LOG_EVERY_S:
            self._flush()

    def close(self) -> None:
        with closing(self.writer), self.bar:
            if self.rows:
                self._flush()

    def _flush(self) -> None:
        rows, self.rows, self.logged = self.rows, [], self.latest
        means = {name: torch.stack([row[name] for row in rows]).float().mean().item() for name in rows[0]}
        if not math.isfinite(means["loss"]):
            raise _diverged(self.latest.steps_done)
        for name, value in means.items():
            self.writer.add_scalar(name, value, self.latest.steps_done)
        self.bar.set_postfix(means, refresh=False)
        self.bar.update(len(rows))
