"""Exports a model for `rppg-edge bench`, which runs this as a program so that torch stays out of what it measures."""

import sys

import torch

from rppg_edge import RppgError
from rppg_export import export_onnx
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.streaming import Network
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig


def untrained_tda_phys(backbone: str) -> Network:
    torch.manual_seed(0)
    network = TdaPhys(TdaPhysConfig(backbone=backbone, backbone_weights="random"))
    network.provenance = network.provenance | {"random_weights": True}
    return network.eval()


def main(weights: str, model: str, path: str, precision: str) -> None:
    """`weights` is "random" for a model such as tda-phys-tiny, and "trained" for a checkpoint."""
    try:
        network = untrained_tda_phys(model.removeprefix("tda-phys-")) if weights == "random" else load_checkpoint(model)
        export_onnx(network, path, precision)
    except RppgError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
