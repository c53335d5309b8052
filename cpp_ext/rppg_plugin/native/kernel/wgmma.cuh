// Hopper's asynchronous matrix product (sm_90a), which a group of four warps issues together.
#pragma once

#include <cstdint>

namespace rppg::wgmma {

// Describes 128-byte rows in shared memory, swizzled as in `swizzle`, starting at the 16 channels of `step`.
__device__ inline uint64_t describe(uint32_t address, int step) {
  constexpr uint64_t kSwizzle128 = 1ull << 62, kEightRowStride = (1024ull >> 4) << 32, kUnusedStride = 1 << 16;
  return kSwizzle128 | kEightRowStride | kUnusedStride | (((address & 0x3ffff) >> 4) + 2 * step);
}

// Must come between writing a register and a product that reads it.
__device__ inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

#define RPPG_4(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define RPPG_16(i) RPPG_4(i), RPPG_4(i + 1), RPPG_4(i + 2), RPPG_4(i + 3)
#define RPPG_SUMS RPPG_16(0), RPPG_16(4), RPPG_16(8), RPPG_16(12)

// Starts sums[64 x 128] += tokens[64 x 16] * weights[128 x 16]'.
__device__ inline void multiply(float (&sums)[16][4], const uint32_t (&tokens)[4], uint64_t weights) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
      "{%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
      : RPPG_SUMS
      : "r"(tokens[0]), "r"(tokens[1]), "r"(tokens[2]), "r"(tokens[3]), "l"(weights));
}

// Closes a batch of products, and waits for every earlier batch.
__device__ inline void commit() {
  asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;" ::: "memory");
}

// Waits for the last batch too. Naming the sums keeps the compiler from reading them any sooner.
__device__ inline void finish(float (&sums)[16][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : RPPG_SUMS : : "memory");
}

#undef RPPG_SUMS
#undef RPPG_16
#undef RPPG_4

}  // namespace rppg::wgmma
