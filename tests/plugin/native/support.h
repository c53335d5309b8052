#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define REQUIRE(condition)                                                \
  do {                                                                    \
    if (!(condition)) {                                                   \
      std::fprintf(stderr, "line %d: failed %s\n", __LINE__, #condition); \
      std::exit(1);                                                       \
    }                                                                     \
  } while (false)

// Exactly as long as asked, so that a sanitizer sees any overrun. It lives until the program ends.
inline void* allocate(size_t bytes) {
  void* pointer = nullptr;
  REQUIRE(cudaMalloc(&pointer, bytes) == cudaSuccess);
  return pointer;
}

inline void* upload(const std::vector<char>& bytes) {
  void* pointer = allocate(bytes.size());
  REQUIRE(cudaMemcpy(pointer, bytes.data(), bytes.size(), cudaMemcpyHostToDevice) == cudaSuccess);
  return pointer;
}

inline std::vector<char> download(const void* pointer, size_t size) {
  std::vector<char> bytes(size);
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  REQUIRE(cudaMemcpy(bytes.data(), pointer, size, cudaMemcpyDeviceToHost) == cudaSuccess);
  return bytes;
}
