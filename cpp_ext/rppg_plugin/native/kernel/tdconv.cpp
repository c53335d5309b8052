#include "tdconv.h"

#include <initializer_list>

#include "plan.h"

namespace rppg {
namespace {

#ifdef RPPG_WITH_HOPPER
constexpr auto* kLaunchHopper = &launch_hopper;
#else
constexpr decltype(&launch_hopper) kLaunchHopper = nullptr;
#endif

// Limits that keep every count of tokens, slabs and tiles within an int.
constexpr int64_t kMaxTokens = 1 << 24;
constexpr int kMaxChannels = 1 << 13;

cudaError_t describe_current(Device& device) {
  int id = 0, major = 0, minor = 0;
  cudaError_t status = cudaGetDevice(&id);
  const auto read = [&](cudaDeviceAttr attribute, int& value) {
    if (status == cudaSuccess) status = cudaDeviceGetAttribute(&value, attribute, id);
  };
  read(cudaDevAttrComputeCapabilityMajor, major);
  read(cudaDevAttrComputeCapabilityMinor, minor);
  read(cudaDevAttrMultiProcessorCount, device.multiprocessors);
  read(cudaDevAttrMaxSharedMemoryPerBlockOptin, device.block_shared_bytes);
  device.compute_capability = 10 * major + minor;
  return status;
}

const char* check_buffers(const RppgTdconvBuffers* buffers) {
  if (!buffers || !buffers->tokens || !buffers->weights || !buffers->bias || !buffers->output) {
    return "tokens, weights, bias and output must not be null";
  }
  for (const void* pointer : std::initializer_list<const void*>{
           buffers->tokens, buffers->weights, buffers->bias, buffers->residual, buffers->output, buffers->workspace}) {
    if (reinterpret_cast<uintptr_t>(pointer) % kPieceBytes) return "every buffer must be aligned to 16 bytes";
  }
  if (buffers->output == buffers->tokens || buffers->output == buffers->residual) {
    return "the output needs a buffer of its own";
  }
  return nullptr;
}

const char* explain(cudaError_t status) {
  if (status == cudaErrorNoKernelImageForDevice) {
    return "the library was built for another GPU; run `rppg-edge build-plugin` on this one";
  }
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace
}  // namespace rppg

using namespace rppg;

const char* rppg_tdconv_check(const RppgTdconvShape* shape) {
  if (!shape) return "the shape must not be null";
  int64_t tokens = 1;
  for (const int size : {shape->batch, shape->frames, shape->rows, shape->columns}) {
    if (size < 1) return "batch, frames, rows and columns must be positive";
    if ((tokens *= size) > kMaxTokens) return "one call takes at most 16,777,216 tokens; split the batch";
  }
  if (shape->columns > kMaxColumns) return "the token grid must be at most 32 columns wide";
  for (const int channels : {shape->in_channels, shape->out_channels}) {
    if (channels < 1 || channels > kMaxChannels || channels % kPieceChannels) {
      return "channel counts must be multiples of 8, from 8 to 8192";
    }
  }
  return nullptr;
}

size_t rppg_tdconv_weight_count(const RppgTdconvShape* shape) {
  if (rppg_tdconv_check(shape)) return 0;
  const Job job{*shape, {}, 0, 0};
  return size_t(job.channel_tiles()) * job.slabs() * kSlabTaps * kTileChannels * kSlabChannels;
}

size_t rppg_tdconv_workspace_bytes(void) {
  Device device{};
  if (describe_current(device) != cudaSuccess) return 0;
  // Splitting pays only until every multiprocessor has a tile.
  return sizeof(float) * device.multiprocessors * kMaxTileTokens * kTileChannels;
}

const char* rppg_tdconv(const RppgTdconvShape* shape, const RppgTdconvBuffers* buffers, RppgTdconvPath path,
                        cudaStream_t stream) {
  if (const char* fault = rppg_tdconv_check(shape)) return fault;
  if (const char* fault = check_buffers(buffers)) return fault;
  Device device{};
  if (const char* fault = explain(describe_current(device))) return fault;
  if (device.compute_capability < 80) return "the kernel needs a GPU of compute capability 8.0 or newer";

  const auto launch = kLaunchHopper && device.compute_capability == 90 && path == RPPG_TDCONV_FASTEST
                          ? kLaunchHopper
                          : &launch_portable;
  const Job job = plan(*shape, *buffers, device, launch != &launch_portable);
  if (const char* fault = explain(launch(job, device, stream))) return fault;
  return job.splits > 1 ? explain(launch_sum_splits(job, stream)) : nullptr;
}
