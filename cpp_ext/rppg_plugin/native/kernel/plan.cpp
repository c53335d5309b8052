#include "plan.h"

#include <algorithm>
#include <limits>

namespace rppg {
namespace {

struct Tiling {
  bool hopper;
  int tokens;
  int tap_cycles;  // a block's time for one tap of one slab
};

// The figures were fitted on an H100. Smaller tiles fill more multiprocessors, but cost more per token, as each reads
// all its weights.
constexpr Tiling kTilings[] = {
    {true, 192, 780}, {true, 128, 580}, {true, 64, 440}, {false, 256, 2100}, {false, 128, 1250},
};
constexpr double kTaskCycles = 3000;            // to fill the pipeline and write the tile
constexpr double kSplitCycles = 3000;           // to start the kernel that sums the splits
constexpr double kWorkspaceBytesPerCycle = 24;  // written and read back, on each multiprocessor

size_t partial_bytes(const Job& job) { return job.splits * job.output_pieces() * kPieceChannels * sizeof(float); }

double cycles(const Job& job, const Tiling& tiling, const Device& device) {
  const double task = kTaskCycles + double(ceil_div(job.slabs(), job.splits)) * kSlabTaps * tiling.tap_cycles;
  const double sum = kSplitCycles + partial_bytes(job) / (kWorkspaceBytesPerCycle * device.multiprocessors);
  return ceil_div(job.tasks(), device.multiprocessors) * task + (job.splits > 1 ? sum : 0);
}

}  // namespace

Job plan(const RppgTdconvShape& shape, const RppgTdconvBuffers& buffers, const Device& device, bool hopper) {
  const size_t workspace_bytes = buffers.workspace ? buffers.workspace_bytes : 0;
  Job best{shape, buffers, 128, 1};
  double best_cycles = std::numeric_limits<double>::infinity();
  for (const Tiling& tiling : kTilings) {
    Job job{shape, buffers, tiling.tokens, 1};
    if (tiling.hopper != hopper || (!hopper && portable_shared_bytes(job) > device.block_shared_bytes)) continue;
    const int max_splits = std::min(job.slabs(), device.multiprocessors);
    do {
      if (const double estimate = cycles(job, tiling, device); estimate < best_cycles) {
        best = job;
        best_cycles = estimate;
      }
    } while (++job.splits <= max_splits && partial_bytes(job) <= workspace_bytes);
  }
  return best;
}

}  // namespace rppg
