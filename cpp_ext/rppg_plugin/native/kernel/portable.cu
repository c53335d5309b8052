// The path for every GPU from sm_80 on: mma.sync, each warp on 64 tokens by 64 channels. Copies to shared memory run
// two taps ahead of the products, and loads into registers 16 channels ahead.
#include "sums.cuh"

namespace rppg {
namespace {

constexpr int kWarpTokens = 64;
constexpr int kWarpChannels = 64;
constexpr int kWarpsAcross = kTileChannels / kWarpChannels;
constexpr int kDown = kWarpTokens / 16;
constexpr int kAcross = kWarpChannels / 16;
constexpr int kSteps = kSlabChannels / 16;
constexpr int kTapsAhead = kPortableStages - 1;
static_assert(kSlabTaps % kPortableStages == 0, "a tap must fall on the same stage in every slab");

template <int kTileTokens>
constexpr int kThreads = kTileTokens / kWarpTokens * kWarpsAcross * kWarp;

using WarpSums = Sums<kDown, kWarpChannels / 32>;

// Where in shared memory this lane's rows of one tap are.
struct Rows {
  uint32_t tokens[kDown], weights;
};

__device__ void multiply(float (&sum)[4], const uint32_t (&tokens)[4], uint32_t weights_low, uint32_t weights_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(tokens[0]), "r"(tokens[1]), "r"(tokens[2]), "r"(tokens[3]), "r"(weights_low), "r"(weights_high));
}

// A warp's operands for 16 input channels.
struct Operands {
  uint32_t tokens[kDown][4], weights[kAcross][4];

  __device__ void load(const Rows& rows, int step) {
#pragma unroll
    for (int down = 0; down < kDown; ++down) load_fragment(tokens[down], rows.tokens[down], step);
#pragma unroll
    for (int across = 0; across < kAcross; ++across) {
      load_fragment(weights[across], rows.weights + across * 16 * kRowBytes, step);
    }
  }

  __device__ void add_to(WarpSums& sums) const {
#pragma unroll
    for (int across = 0; across < kAcross; ++across) {
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        multiply(sums.values[down][2 * across], tokens[down], weights[across][0], weights[across][1]);
        multiply(sums.values[down][2 * across + 1], tokens[down], weights[across][2], weights[across][3]);
      }
    }
  }
};

// The first slab from `slab` on that adds anything to the tile, or else the task's end.
__device__ int skip_padding(const Job& job, const Task& task, int slab) {
  while (slab < task.end_slab && is_padding(job, task.first_token, job.tile_tokens, slab)) ++slab;
  return slab;
}

// Starts copying one tap's weights, and closes a group of copies with any slab started since the last.
template <int kTileTokens>
__device__ void copy_tap(const Task& task, int slab, int tap, uint32_t stages) {
  const uint32_t target = stages + tap % kPortableStages * kTapBytes + threadIdx.x * kPieceBytes;
  const char* source =
      task.weights + ((slab - task.first_slab) * kSlabTaps + tap) * kTapBytes + threadIdx.x * kPieceBytes;
  if (slab < task.end_slab) {
#pragma unroll
    for (int offset = 0; offset < kTapBytes; offset += kThreads<kTileTokens> * kPieceBytes) {
      copy_async(target + offset, source + offset);
    }
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

__device__ void wait_for_next_tap() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kTapsAhead - 1) : "memory");
  __syncthreads();
}

template <int kTileTokens>
__global__ void __launch_bounds__(kThreads<kTileTokens>, 1) portable(const Job job) {
  extern __shared__ __align__(kRowBytes) uint32_t shared[];  // a row of zeros, the weights' stages, two slabs
  const uint32_t zero_row = shared_address(shared), stages = zero_row + kRowBytes;
  uint32_t buffer = stages + kPortableStages * kTapBytes;
  uint32_t next_buffer = buffer + slab_rows(kTileTokens, job.shape.columns) * kRowBytes;

  const Task task(job, blockIdx.x);
  int slab = skip_padding(job, task, task.first_slab);
  if (slab < task.end_slab) copy_slab(job, task, slab, buffer, threadIdx.x, kThreads<kTileTokens>);
  for (int tap = 0; tap < kTapsAhead; ++tap) copy_tap<kTileTokens>(task, slab, tap, stages);
  if (threadIdx.x < kRowBytes / sizeof(uint32_t)) shared[threadIdx.x] = 0;

  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int row = warp / kWarpsAcross * kWarpTokens, column = warp % kWarpsAcross * kWarpChannels;
  const uint32_t weight_row = stages + (column + lane / 16 * 8 + lane % 8) * kRowBytes + swizzle(lane, lane / 8 % 2);
  WarpSums sums(job, task, row, column);
  Neighbours neighbours[kDown];
#pragma unroll
  for (int down = 0; down < kDown; ++down) neighbours[down] = Neighbours(job, task, row + 16 * down);
  const auto locate = [&](int slab, int tap, uint32_t buffer) {
    Rows rows{{}, weight_row + tap % kPortableStages * kTapBytes};
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
      rows.tokens[down] = neighbours[down].address(job, slab, tap, buffer, zero_row);
    }
    return rows;
  };

  Operands operands[2];
  Rows rows = locate(slab, 0, buffer);
  wait_for_next_tap();
  operands[0].load(rows, 0);
  while (slab < task.end_slab) {
    const int next_slab = skip_padding(job, task, slab + 1);
    if (next_slab < task.end_slab) copy_slab(job, task, next_slab, next_buffer, threadIdx.x, kThreads<kTileTokens>);
#pragma unroll 1
    for (int tap = 0; tap < kSlabTaps; ++tap) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step == kSteps - 1) {
          // After the task's last tap this loads stale values, which nothing uses.
          const bool last = tap == kSlabTaps - 1;
          rows = locate(last ? next_slab : slab, last ? 0 : tap + 1, last ? next_buffer : buffer);
          wait_for_next_tap();
        }
        operands[(step + 1) % 2].load(rows, (step + 1) % kSteps);
        if (step == 0) {
          const int ahead = tap + kTapsAhead;
          copy_tap<kTileTokens>(task, ahead < kSlabTaps ? slab : next_slab, ahead % kSlabTaps, stages);
        }
        operands[step % 2].add_to(sums);
      }
    }
    const uint32_t spent = buffer;
    buffer = next_buffer, next_buffer = spent, slab = next_slab;
  }
  sums.store(job, task);
}

template <int kTileTokens>
cudaError_t launch(const Job& job, const Device& device, cudaStream_t stream) {
  // The same limit for every job, since other threads may be launching too.
  const cudaError_t status = cudaFuncSetAttribute(portable<kTileTokens>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                  device.block_shared_bytes);
  if (status != cudaSuccess) return status;
  portable<kTileTokens><<<job.tasks(), kThreads<kTileTokens>, portable_shared_bytes(job), stream>>>(job);
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch_portable(const Job& job, const Device& device, cudaStream_t stream) {
  return job.tile_tokens == 256 ? launch<256>(job, device, stream) : launch<128>(job, device, stream);
}

}  // namespace rppg
