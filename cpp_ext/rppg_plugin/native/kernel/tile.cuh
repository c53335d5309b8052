// How a block finds its work, and how tokens reach shared memory and then registers.
#pragma once

#include <cuda_fp16.h>

#include "job.h"

namespace rppg {

constexpr int kWarp = 32;
constexpr int kRowPieces = kRowBytes / kPieceBytes;

// One split of one tile.
struct Task {
  int first_token, first_channel, split, first_slab, end_slab;
  const char* weights;  // of its first tap; the others follow in order

  __device__ Task(const Job& job, int index) {
    // Neighbouring blocks take the same weights, which are the larger operand.
    const int column = index / job.token_tiles(), channel_tile = column % job.channel_tiles();
    first_token = index % job.token_tiles() * job.tile_tokens;
    first_channel = channel_tile * kTileChannels;
    split = column / job.channel_tiles();
    first_slab = job.slabs() * split / job.splits;
    end_slab = job.slabs() * (split + 1) / job.splits;
    weights = static_cast<const char*>(job.buffers.weights) +
              size_t(channel_tile * job.slabs() + first_slab) * kSlabTaps * kTapBytes;
  }

  __device__ int taps() const { return (end_slab - first_slab) * kSlabTaps; }
};

__device__ inline int frame_shift(int slab) { return slab % 3 - 1; }

// Whether `count` tokens from `first` on have only zeros to gain from this slab.
__device__ inline bool is_padding(const Job& job, int first, int count, int slab) {
  const int frame = first / job.frame_tokens();
  const bool in_one_frame = frame == (first + count - 1) / job.frame_tokens();
  const unsigned source = frame % job.shape.frames + frame_shift(slab);
  return first >= job.tokens() || (in_one_frame && source >= job.shape.frames);
}

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// The place of a piece within its row. The pattern keeps 8 consecutive rows in different memory banks.
__device__ inline uint32_t swizzle(int row, int piece) { return (piece ^ (row % 8u)) * kPieceBytes; }

__device__ inline void copy_async(uint32_t target, const void* source, bool zero_instead = false) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(target), "l"(source), "r"(zero_instead ? 0 : kPieceBytes)
               : "memory");
}

// Starts copying a slab, shared among `threads` threads, a multiple of 8.
__device__ inline void copy_slab(const Job& job, const Task& task, int slab, uint32_t target, int thread, int threads) {
  const int piece = thread % kRowPieces, channel = slab / 3 * kSlabChannels + piece * kPieceChannels;
  const int first = task.first_token + frame_shift(slab) * job.frame_tokens() - job.shape.columns - 1;
  const unsigned token_count = channel < job.shape.in_channels ? job.tokens() : 0;
  const auto* tokens = static_cast<const half*>(job.buffers.tokens);
  const int rows = slab_rows(job.tile_tokens, job.shape.columns);
  for (int row = thread / kRowPieces; row < rows; row += threads / kRowPieces) {
    const unsigned token = first + row;
    const bool outside = token >= token_count;
    const size_t offset = outside ? 0 : size_t(token) * job.shape.in_channels + channel;
    copy_async(target + row * kRowBytes + swizzle(row, piece), tokens + offset, outside);
  }
}

// Loads four 8x8 matrices. `address` is this lane's row for the first 16 channels; `step` picks a later 16.
__device__ inline void load_fragment(uint32_t (&fragment)[4], uint32_t address, int step) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
               : "r"(address ^ (step * 2 * kPieceBytes))
               : "memory");
}

// The neighbours of the token whose address one lane supplies to `load_fragment`. Each lane names its own row, so a
// tap is only an offset, and the border is only a pointer to a row of zeros.
class Neighbours {
 public:
  Neighbours() = default;

  // `first_row` is the first of the warp's 16 tokens, counted within the tile.
  __device__ Neighbours(const Job& job, const Task& task, int first_row) : row_(first_row + threadIdx.x % 16) {
    const int token = task.first_token + row_;
    const auto along = [](int at, int size, uint32_t before, uint32_t after) {
      return ~((at == 0 ? before : 0) | (at == size - 1 ? after : 0));
    };
    // One bit per tap. An octal digit is one row of the kernel.
    inside_ = along(token % job.shape.columns, job.shape.columns, 0111'111'111, 0444'444'444) &
              along(token / job.shape.columns % job.shape.rows, job.shape.rows, 0007'007'007, 0700'700'700) &
              along(token / job.frame_tokens() % job.shape.frames, job.shape.frames, 0000'000'777, 0777'000'000);
  }

  __device__ uint32_t address(const Job& job, int slab, int tap, uint32_t slab_address, uint32_t zero_row) const {
    const int row = row_ + tap / 3 * job.shape.columns + tap % 3;
    const bool inside = inside_ >> (slab % 3 * kSlabTaps + tap) & 1;
    return (inside ? slab_address + row * kRowBytes : zero_row) + swizzle(row, threadIdx.x % kWarp / 16);
  }

 private:
  int row_;
  uint32_t inside_;
};

}  // namespace rppg
