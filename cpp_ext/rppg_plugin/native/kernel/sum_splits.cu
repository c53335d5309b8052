// Adds up the splits in a fixed order, so that a result repeats bit for bit, and finishes the output.
#include "sums.cuh"

namespace rppg {
namespace {

constexpr int kThreads = 128;
constexpr int kLoadsAhead = 12;  // splits read at once: there are too few threads to hide latency otherwise

__device__ void add(float4& sum, float4 part) {
  sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
}

__global__ void __launch_bounds__(kThreads, 1) sum_splits(const Job job) {
  const size_t piece = size_t(blockIdx.x) * kThreads + threadIdx.x;
  if (piece >= job.output_pieces()) return;
  const uint4 residual = load_residual(job, piece);
  Piece sum{};
  for (int first = 0; first < job.splits; first += kLoadsAhead) {
    Piece parts[kLoadsAhead] = {};
#pragma unroll
    for (int i = 0; i < kLoadsAhead; ++i) {
      if (first + i >= job.splits) continue;
      parts[i] = {*partial(job, first + i, false, piece), *partial(job, first + i, true, piece)};
    }
#pragma unroll
    for (const Piece& part : parts) {
      add(sum.low, part.low);
      add(sum.high, part.high);
    }
  }
  store_output(job, piece, sum, residual);
}

}  // namespace

cudaError_t launch_sum_splits(const Job& job, cudaStream_t stream) {
  sum_splits<<<(job.output_pieces() + kThreads - 1) / kThreads, kThreads, 0, stream>>>(job);
  return cudaGetLastError();
}

}  // namespace rppg
