"""The backends' names. Nothing heavy is imported here, so that `--help` can list them."""

AUTO = "auto"
ONNX_CPU = "onnx-cpu"
NUMPY = "numpy"
ONNX_CUDA = "onnx-cuda"
TENSORRT = "tensorrt"

# The module under `rppg_edge.engines` and the class that open a model file on each.
ENGINES = {
    ONNX_CPU: ("onnx_cpu", "OnnxCpuEngine"),
    NUMPY: ("numpy_graph.engine", "NumpyEngine"),
    ONNX_CUDA: ("cuda.onnx_cuda", "OnnxCudaEngine"),
    TENSORRT: ("cuda.tensorrt", "TensorRtEngine"),
}
BACKENDS = (AUTO, *ENGINES)
GPU_BACKENDS = (TENSORRT, ONNX_CUDA)  # fastest first
