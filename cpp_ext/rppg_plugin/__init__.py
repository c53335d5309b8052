"""TDA-Phys's difference convolution as one CUDA kernel, and the TensorRT plugin around it."""

from pathlib import Path

SOURCE_DIR = Path(__file__).parent / "native"
