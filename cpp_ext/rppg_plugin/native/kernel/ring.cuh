// A queue of shared-memory buffers between the warps that fill them and the warps that read them (sm_90).
#pragma once

#include "tile.cuh"

namespace rppg {

class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // Arrives once the copy has landed.
  __device__ void arrive_after_copy(uint32_t target, const void* source, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(target), "l"(source), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }

  __device__ void wait(uint32_t parity) {
    asm volatile(
        "{\n"
        ".reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again;\n"
        "}"
        :
        : "r"(shared_address(this)), "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

// Items are numbered from 0, and both sides take them in order.
template <int kSlots, int kBytes>
class Ring {
 public:
  __device__ void init(int writers, int readers) {
    for (int slot = 0; slot < kSlots; ++slot) {
      filled_[slot].init(writers);
      emptied_[slot].init(readers);
    }
  }

  __device__ uint32_t wait_to_write(uint32_t item) {
    if (item >= kSlots) emptied(item).wait((item / kSlots - 1) % 2);
    return shared_address(slots_[item % kSlots]);
  }

  __device__ uint32_t wait_to_read(uint32_t item) {
    filled(item).wait(item / kSlots % 2);
    return shared_address(slots_[item % kSlots]);
  }

  __device__ Barrier& filled(uint32_t item) { return filled_[item % kSlots]; }
  __device__ Barrier& emptied(uint32_t item) { return emptied_[item % kSlots]; }

 private:
  alignas(kRowBytes) char slots_[kSlots][kBytes];
  Barrier filled_[kSlots], emptied_[kSlots];
};

}  // namespace rppg
