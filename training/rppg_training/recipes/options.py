"""How a run is made, whatever it trains. Importing this needs no torch, so that `--help` works without it."""

import os
from dataclasses import dataclass
from pathlib import Path

from rppg_edge import BackendError, InputError


@dataclass(frozen=True)
class RunOptions:
    output: Path
    seed: int = 42
    max_steps: int | None = None  # either limit shortens the run, and the schedule shrinks to fit
    max_minutes: float | None = None
    device: str = "auto"  # or "cpu", "cuda"
    precision: str = "fp32"  # or "bf16", "fp16"
    save_every_s: float = 60.0

    def __post_init__(self) -> None:
        import torch

        output = self.output
        if output.suffix != ".safetensors" or output.is_dir():
            raise InputError(f"cannot write a checkpoint to {output}; name a file that ends in .safetensors")
        if not output.parent.is_dir():
            raise InputError(f"cannot write {output}: the folder {output.parent} does not exist; create it first")
        if self.device == "cuda" and not torch.cuda.is_available():
            raise BackendError("torch sees no CUDA device; install a CUDA build of torch, or pass --device cpu")
        if self.precision == "fp16" and (self.device == "cpu" or not torch.cuda.is_available()):
            raise BackendError("fp16 training needs a GPU; pass --precision bf16 or fp32")

    @property
    def run_dir(self) -> Path:
        """Where the TensorBoard logs and the state of an unfinished run go."""
        return self.output.with_suffix(".run")


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"
