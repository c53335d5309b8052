// The path for every GPU from sm_80 on: mma.sync, each warp on 64 tokens by 64 channels.
#include "sums.cuh"

namespace rppg {
namespace {

constexpr int kWarpTokens = 64;
constexpr int kWarpChannels = 64;
constexpr int kWarpsAcross = kTileChannels / kWarpChannels;
constexpr int kDown = kWarpTokens / 16;

using WarpSums = Sums<kDown, kWarpChannels / 32>;

__host__ __device__ constexpr int threads_for(int tile_tokens) {
  return tile_tokens / kWarpTokens * kWarpsAcross * kWarp;
}

__device__ void multiply(float (&sum)[4], const uint32_t (&tokens)[4], uint32_t weights_low, uint32_t weights_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(tokens[0]), "r"(tokens[1]), "r"(tokens[2]), "r"(tokens[3]), "r"(weights_low), "r"(weights_high));
}

__device__ void add_tap(WarpSums& sums, const uint32_t (&token_rows)[kDown], uint32_t weight_row) {
#pragma unroll
  for (int step = 0; step < kSlabChannels / 16; ++step) {
    uint32_t tokens[kDown][4];
#pragma unroll
    for (int down = 0; down < kDown; ++down) load_fragment(tokens[down], token_rows[down], step);
#pragma unroll
    for (int across = 0; across < kWarpChannels / 16; ++across) {
      uint32_t weights[4];
      load_fragment(weights, weight_row + across * 16 * kRowBytes, step);
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        multiply(sums.values[down][2 * across], tokens[down], weights[0], weights[1]);
        multiply(sums.values[down][2 * across + 1], tokens[down], weights[2], weights[3]);
      }
    }
  }
}

__global__ void __launch_bounds__(threads_for(kMaxTileTokens), 1) portable(const Job job) {
  extern __shared__ __align__(kRowBytes) uint32_t shared[];  // a row of zeros, the weights' stages, two slabs
  const uint32_t zero_row = shared_address(shared), stages = zero_row + kRowBytes;
  const int slab_bytes = slab_rows(job.tile_tokens, job.shape.columns) * kRowBytes;
  const auto stage_of = [&](int index) { return stages + index % kPortableStages * kTapBytes; };
  const auto buffer_of = [&](int slab) { return stages + kPortableStages * kTapBytes + slab % 2 * slab_bytes; };

  const Task task(job, blockIdx.x);
  // Also closes a group of copies, with any slab started since the last one.
  const auto copy_tap = [&](int index) {
    if (index < task.taps()) {
      for (int offset = threadIdx.x * kPieceBytes; offset < kTapBytes; offset += blockDim.x * kPieceBytes) {
        copy_async(stage_of(index) + offset, task.weights + size_t(index) * kTapBytes + offset);
      }
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  copy_slab(job, task, task.first_slab, buffer_of(task.first_slab), threadIdx.x, blockDim.x);
  for (int index = 0; index < kPortableStages - 1; ++index) copy_tap(index);
  if (threadIdx.x < kRowBytes / sizeof(uint32_t)) shared[threadIdx.x] = 0;

  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int row = warp / kWarpsAcross * kWarpTokens, column = warp % kWarpsAcross * kWarpChannels;
  const uint32_t weight_row = (column + lane / 16 * 8 + lane % 8) * kRowBytes + swizzle(lane, lane / 8 % 2);
  WarpSums sums(job, task, row, column);
  Neighbours neighbours[kDown];
#pragma unroll
  for (int down = 0; down < kDown; ++down) neighbours[down] = Neighbours(job, task, row + 16 * down);

  for (int slab = task.first_slab, index = 0; slab < task.end_slab; ++slab) {
    const bool idle = is_padding(job, task.first_token + row, kWarpTokens, slab);
#pragma unroll 1
    for (int tap = 0; tap < kSlabTaps; ++tap, ++index) {
      asm volatile("cp.async.wait_group %0;" ::"n"(kPortableStages - 2) : "memory");
      __syncthreads();
      if (tap == 0 && slab + 1 < task.end_slab) {
        copy_slab(job, task, slab + 1, buffer_of(slab + 1), threadIdx.x, blockDim.x);
      }
      copy_tap(index + kPortableStages - 1);
      if (idle) continue;
      uint32_t token_rows[kDown];
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        token_rows[down] = neighbours[down].address(job, slab, tap, buffer_of(slab), zero_row);
      }
      add_tap(sums, token_rows, stage_of(index) + weight_row);
    }
  }
  sums.store(job, task);
}

}  // namespace

cudaError_t launch_portable(const Job& job, const Device& device, cudaStream_t stream) {
  // The same limit for every job, since other threads may be launching too.
  const cudaError_t status =
      cudaFuncSetAttribute(portable, cudaFuncAttributeMaxDynamicSharedMemorySize, device.block_shared_bytes);
  if (status != cudaSuccess) return status;
  portable<<<job.tasks(), threads_for(job.tile_tokens), portable_shared_bytes(job), stream>>>(job);
  return cudaGetLastError();
}

}  // namespace rppg
