"""Runs a network in a Monitor without exporting it."""

import torch

from rppg_edge.engines.manifest import Manifest
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.support.arrays import Floats
from rppg_training.networks.streaming import History, Network


class NetworkEngine(SeparateRowsEngine):
    """Puts the network in eval mode, and runs it on the device where it is."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.eval()
        self._device = next(network.parameters()).device
        self.backend = f"torch-{self._device.type}"
        self.manifest = Manifest(network.name, network.spec, calibration=dict(network.calibration))

    def _start_stream(self) -> Stream:
        history = History()

        @torch.no_grad()
        def advance(frames: Floats) -> Floats:
            nonlocal history
            history = History(history.next)
            pulse = self.network.step(torch.tensor(frames, dtype=torch.float32, device=self._device)[None], history)
            return pulse[0].float().cpu().numpy().copy()

        return advance
