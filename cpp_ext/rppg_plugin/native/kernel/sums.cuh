// A warp's FP32 sums: how they start from the bias, and how they become output.
#pragma once

#include "tile.cuh"

namespace rppg {

// FP32 sums for 8 adjacent channels of one token.
struct Piece {
  float4 low, high;
};

__device__ inline uint4 load_residual(const Job& job, size_t piece) {
  return job.buffers.residual ? __ldg(static_cast<const uint4*>(job.buffers.residual) + piece) : uint4{};
}

__device__ inline void store_output(const Job& job, size_t piece, const Piece& sum, uint4 residual) {
  const auto finish = [](float first, float second, uint32_t bits) {
    const float2 added = __half22float2(reinterpret_cast<const half2&>(bits));
    // Not fmaxf, which would turn a NaN into a plausible zero.
    const half2 pair = __floats2half2_rn((first < 0 ? 0 : first) + added.x, (second < 0 ? 0 : second) + added.y);
    return reinterpret_cast<const uint32_t&>(pair);
  };
  static_cast<uint4*>(job.buffers.output)[piece] = {
      finish(sum.low.x, sum.low.y, residual.x), finish(sum.low.z, sum.low.w, residual.y),
      finish(sum.high.x, sum.high.y, residual.z), finish(sum.high.z, sum.high.w, residual.w)};
}

// Low and high halves lie in separate planes, so that a warp's stores are contiguous.
__device__ inline float4* partial(const Job& job, int split, bool high, size_t piece) {
  return static_cast<float4*>(job.buffers.workspace) + (2 * split + high) * job.output_pieces() + piece;
}

// 16 * kDown tokens by 32 * kAcross channels, in the tensor cores' layout. The order of the packed weights gives a
// lane, in each 16x32 block, one piece of token lane / 4 and one of the token 8 further on.
template <int kDown, int kAcross>
struct Sums {
  float values[kDown][4 * kAcross][4];
  int token, channel;  // of this lane's first piece

  // `row` and `column` place the warp within the tile.
  __device__ Sums(const Job& job, const Task& task, int row, int column)
      : token(task.first_token + row + threadIdx.x % kWarp / 4),
        channel(task.first_channel + column + threadIdx.x % 4 * kPieceChannels) {
#pragma unroll
    for (int pair = 0; pair < 4 * kAcross; ++pair) {
      const int at = channel + pair / 4 * 32 + pair % 4 * 2;
      const bool biased = task.split == 0 && at < job.shape.out_channels;
      const float2 bias = biased ? __ldg(reinterpret_cast<const float2*>(job.buffers.bias + at)) : float2{};
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        values[down][pair][0] = values[down][pair][2] = bias.x;
        values[down][pair][1] = values[down][pair][3] = bias.y;
      }
    }
  }

  __device__ void store(const Job& job, const Task& task) const {
    if (job.splits > 1) {
      for_each_piece(job, [&](int row, int across, size_t piece) {
        *partial(job, task.split, false, piece) = sum(row, across).low;
        *partial(job, task.split, true, piece) = sum(row, across).high;
      });
      return;
    }
    // All loads come before any store, so that their latencies overlap.
    uint4 residuals[2 * kDown][kAcross];
    for_each_piece(job, [&](int row, int across, size_t piece) { residuals[row][across] = load_residual(job, piece); });
    for_each_piece(job, [&](int row, int across, size_t piece) {
      store_output(job, piece, sum(row, across), residuals[row][across]);
    });
  }

 private:
  __device__ Piece sum(int row, int across) const {
    const auto* pairs = &values[row / 2][4 * across];
    const int at = row % 2 * 2;
    return {{pairs[0][at], pairs[0][at + 1], pairs[1][at], pairs[1][at + 1]},
            {pairs[2][at], pairs[2][at + 1], pairs[3][at], pairs[3][at + 1]}};
  }

  template <typename Visit>
  __device__ void for_each_piece(const Job& job, Visit visit) const {
#pragma unroll
    for (int row = 0; row < 2 * kDown; ++row) {
      const size_t first = (size_t(token + 8 * row) * job.shape.out_channels + channel) / kPieceChannels;
#pragma unroll
      for (int across = 0; across < kAcross; ++across) {
        if (token + 8 * row < job.tokens() && channel + 32 * across < job.shape.out_channels) {
          visit(row, across, first + 4 * across);
        }
      }
    }
  }
};

}  // namespace rppg
