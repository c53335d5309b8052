// Prints the plan for GPUs that are not at hand, one for each line of
// hopper multiprocessors shared_bytes workspace_bytes batch frames rows columns in_channels out_channels
#include <iostream>

#include "plan.h"

int main() {
  bool hopper;
  rppg::Device device{};
  RppgTdconvShape shape{};
  RppgTdconvBuffers buffers{};
  buffers.workspace = &buffers;
  while (std::cin >> hopper >> device.multiprocessors >> device.block_shared_bytes >> buffers.workspace_bytes >>
         shape.batch >> shape.frames >> shape.rows >> shape.columns >> shape.in_channels >> shape.out_channels) {
    const rppg::Job job = rppg::plan(shape, buffers, device, hopper);
    std::cout << job.splits << ' ' << job.tasks() << ' ' << rppg::portable_shared_bytes(job) << '\n';
  }
}
