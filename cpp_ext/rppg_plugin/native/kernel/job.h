// One convolution, cut into tiles.
//
// It is a matrix product of tokens by output channels, summed over 27 taps and the input channels. A block computes
// a tile of consecutive tokens by 128 channels. It walks the sum in slabs: 64 input channels of the tile's tokens,
// moved by -1, 0 or +1 frames, with a halo on either side. A slab is loaded once and serves all 9 taps of its frame.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "tdconv.h"

namespace rppg {

constexpr int kTileChannels = 128;
constexpr int kSlabChannels = 64;
constexpr int kSlabTaps = 9;
constexpr int kMaxColumns = 32;
constexpr int kMaxTileTokens = 256;
constexpr int kPieceBytes = 16;  // one copy, load or store
constexpr int kPieceChannels = 8;
constexpr int kRowBytes = 2 * kSlabChannels;
constexpr int kTapBytes = kTileChannels * kRowBytes;  // the weights of one tap, for one slab and tile

__host__ __device__ constexpr int ceil_div(int count, int size) { return (count + size - 1) / size; }

__host__ __device__ constexpr int slab_rows(int tile_tokens, int columns) { return tile_tokens + 2 * (columns + 1); }

struct Job {
  RppgTdconvShape shape;
  RppgTdconvBuffers buffers;
  int tile_tokens;
  int splits;  // blocks that share one tile's sum, through the workspace

  __host__ __device__ int frame_tokens() const { return shape.rows * shape.columns; }
  __host__ __device__ int tokens() const { return shape.batch * shape.frames * frame_tokens(); }
  __host__ __device__ int slabs() const { return 3 * ceil_div(shape.in_channels, kSlabChannels); }
  __host__ __device__ int token_tiles() const { return ceil_div(tokens(), tile_tokens); }
  __host__ __device__ int channel_tiles() const { return ceil_div(shape.out_channels, kTileChannels); }
  __host__ __device__ int tasks() const { return token_tiles() * channel_tiles() * splits; }
  __host__ __device__ size_t output_pieces() const { return size_t(tokens()) * shape.out_channels / kPieceChannels; }
};

constexpr int kPortableStages = 3;

inline int portable_shared_bytes(const Job& job) {
  return kPortableStages * kTapBytes + (2 * slab_rows(job.tile_tokens, job.shape.columns) + 1) * kRowBytes;
}

struct Device {
  int compute_capability;  // 87 for 8.7
  int multiprocessors;
  int block_shared_bytes;
};

cudaError_t launch_portable(const Job& job, const Device& device, cudaStream_t stream);
cudaError_t launch_hopper(const Job& job, const Device& device, cudaStream_t stream);
cudaError_t launch_sum_splits(const Job& job, cudaStream_t stream);

}  // namespace rppg
