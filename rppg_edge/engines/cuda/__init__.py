"""The two NVIDIA backends, ONNX Runtime on CUDA and TensorRT, over one layer of buffers, streams and graphs."""
