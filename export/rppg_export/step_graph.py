"""Traces a network's step into the step graph, in which state is input and output."""

import gc
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir
import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

from rppg_edge.engines.manifest import BATCH_AXIS
from rppg_edge.engines.state import next_of, state_input
from rppg_export.simplify import simplify
from rppg_training.networks.streaming import History, Network

OPSET = 18  # the newest that every supported TensorRT parses
_EXAMPLE_ROWS = 2  # torch takes a size of one for a constant


class _StepGraph(nn.Module):
    def __init__(self, network: Network, names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.names = names

    def forward(self, frames: Tensor, active: Tensor, reset: Tensor, states: list[Tensor]) -> list[Tensor]:
        history = History(dict(zip(self.names, states, strict=True)), reset)
        outputs = [self.network.step(frames, history)]
        for name, past in history.past.items():
            outputs.append(torch.where(active.reshape(-1, *[1] * (past.dim() - 1)), history.next[name], past))
        return outputs


@torch.no_grad()
def trace_step_graph(deployed: Network) -> tuple[ir.Model, int]:
    """Return the graph, which shares the network's weights, and its multiply-adds per frame."""
    frames = torch.zeros(_EXAMPLE_ROWS, *deployed.spec.step_shape, device=next(deployed.parameters()).device)
    history = History()
    with FakeTensorMode(allow_non_fake_inputs=True) as shapes_only, FlopCounterMode(display=False) as counter:
        deployed.step(shapes_only.from_tensor(frames), history)
    names = list(history.next)
    states = [frames.new_zeros(state.shape, dtype=state.dtype) for state in history.next.values()]
    active, reset = (frames.new_ones(_EXAMPLE_ROWS, dtype=torch.bool) for _ in range(2))
    rows = {0: torch.export.Dim(BATCH_AXIS, min=1)}
    with quiet_exporter(), _collector_paused():
        program = torch.onnx.export(
            _StepGraph(deployed, names).eval(),
            (frames, active, reset, states),
            dynamo=True,
            verbose=False,
            opset_version=OPSET,
            input_names=["frames", "active", "reset", *(state_input(name) for name in names)],
            output_names=["pulse", *(next_of(state_input(name)) for name in names)],
            dynamic_shapes=(rows, rows, rows, [rows] * len(states)),
        )
    assert program is not None
    simplify(program.model)
    return program.model, counter.get_total_flops() // (2 * _EXAMPLE_ROWS * deployed.spec.step_frames)


@contextmanager
def quiet_exporter() -> Iterator[None]:
    """The exporter remarks on its own internals; what matters is settled by checking the result."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing makes millions of small objects, and searching them for cycles would take a fifth of its time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
