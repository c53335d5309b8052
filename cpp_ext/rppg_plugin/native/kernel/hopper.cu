// The path for sm_90. A block stays on its multiprocessor and takes one task after another. Its first four warps only
// copy, running ahead into the next task; each further group of four multiplies 64 tokens by 128 channels.
#include <algorithm>

#include "ring.cuh"
#include "sums.cuh"
#include "wgmma.cuh"

namespace rppg {
namespace {

constexpr int kGroupThreads = 4 * kWarp;
constexpr int kGroupTokens = 64;
constexpr int kMaxGroups = 3;  // a fourth would leave too few registers
constexpr int kSlabThreads = kGroupThreads - kWarp;

struct Shared {
  Ring<8, kTapBytes> taps;  // first, since wgmma needs it aligned to 1024 bytes
  Ring<2, slab_rows(kMaxGroups* kGroupTokens, kMaxColumns) * kRowBytes> slabs;
  alignas(kRowBytes) uint32_t zero_row[kRowBytes / sizeof(uint32_t)];
};

__device__ void copy_taps(const Job& job, Shared& shared) {
  uint32_t item = 0;
  for (int index = blockIdx.x; index < job.tasks(); index += gridDim.x) {
    const Task task(job, index);
    for (int tap = 0; tap < task.taps(); ++tap, ++item) {
      const uint32_t target = shared.taps.wait_to_write(item);
      shared.taps.filled(item).arrive_after_copy(target, task.weights + size_t(tap) * kTapBytes, kTapBytes);
    }
  }
}

__device__ void copy_slabs(const Job& job, Shared& shared) {
  uint32_t item = 0;
  for (int index = blockIdx.x; index < job.tasks(); index += gridDim.x) {
    const Task task(job, index);
    for (int slab = task.first_slab; slab < task.end_slab; ++slab, ++item) {
      copy_slab(job, task, slab, shared.slabs.wait_to_write(item), threadIdx.x - kWarp, kSlabThreads);
      asm volatile("cp.async.wait_all;" ::: "memory");
      shared.slabs.filled(item).arrive();
    }
  }
}

__device__ void release_tap(Shared& shared, uint32_t item) {
  __syncwarp();
  if (threadIdx.x % kWarp == 0) shared.taps.emptied(item).arrive();
}

__device__ void skip_slab(Shared& shared, uint32_t first_tap) {
  for (int tap = 0; tap < kSlabTaps; ++tap) {
    shared.taps.wait_to_read(first_tap + tap);
    release_tap(shared, first_tap + tap);
  }
}

// Goes by half taps, so that one half's tokens load while the other half multiplies.
template <typename Locate>
__device__ void add_slab(float (&sums)[16][4], Shared& shared, uint32_t first_tap, Locate token_row) {
  uint32_t tokens[4][4];
#pragma unroll 3
  for (int tap = 0; tap < kSlabTaps; ++tap) {
    const uint32_t row = token_row(tap), weights = shared.taps.wait_to_read(first_tap + tap);
#pragma unroll
    for (int step = 0; step < 4; step += 2) {
      load_fragment(tokens[step], row, step);
      load_fragment(tokens[step + 1], row, step + 1);
      wgmma::begin();
      wgmma::multiply(sums, tokens[step], wgmma::describe(weights, step));
      wgmma::multiply(sums, tokens[step + 1], wgmma::describe(weights, step + 1));
      wgmma::commit();
      if (step == 0 && tap > 0) release_tap(shared, first_tap + tap - 1);
    }
  }
  wgmma::finish(sums);
  release_tap(shared, first_tap + kSlabTaps - 1);
}

__device__ void compute(const Job& job, Shared& shared, int warp) {
  const uint32_t zero_row = shared_address(shared.zero_row);
  uint32_t item = 0;
  for (int index = blockIdx.x; index < job.tasks(); index += gridDim.x) {
    const Task task(job, index);
    Sums<1, kTileChannels / 32> sums(job, task, 16 * warp, 0);
    const Neighbours neighbours(job, task, 16 * warp);
    for (int slab = task.first_slab; slab < task.end_slab; ++slab, ++item) {
      const bool idle = is_padding(job, task.first_token + warp / 4 * kGroupTokens, kGroupTokens, slab);
      const uint32_t buffer = shared.slabs.wait_to_read(item);
      if (idle) {
        skip_slab(shared, item * kSlabTaps);
      } else {
        add_slab(sums.values[0], shared, item * kSlabTaps,
                 [&](int tap) { return neighbours.address(job, slab, tap, buffer, zero_row); });
      }
      shared.slabs.emptied(item).arrive();
    }
    sums.store(job, task);
  }
}

__global__ void __launch_bounds__((1 + kMaxGroups) * kGroupThreads, 1) hopper(const Job job) {
  extern __shared__ __align__(1024) char memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    const int readers = blockDim.x - kGroupThreads;
    shared.taps.init(1, readers / kWarp);
    shared.slabs.init(kSlabThreads, readers);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // the copy engine uses the barriers too
  }
  if (threadIdx.x < kRowBytes / sizeof(uint32_t)) shared.zero_row[threadIdx.x] = 0;
  __syncthreads();

  // The shuffle tells the compiler that a warp's lanes agree, which wgmma needs in order to overlap.
  const int warp = __shfl_sync(~0u, threadIdx.x / kWarp, 0);
  if (warp >= 4) {
    compute(job, shared, warp - 4);
  } else if (warp > 0) {
    copy_slabs(job, shared);
  } else if (threadIdx.x == 0) {
    copy_taps(job, shared);
  }
}

}  // namespace

cudaError_t launch_hopper(const Job& job, const Device& device, cudaStream_t stream) {
  const cudaError_t status = cudaFuncSetAttribute(hopper, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  if (status != cudaSuccess) return status;
  const int threads = (1 + job.tile_tokens / kGroupTokens) * kGroupThreads;
  hopper<<<std::min(job.tasks(), device.multiprocessors), threads, sizeof(Shared), stream>>>(job);
  return cudaGetLastError();
}

}  // namespace rppg
