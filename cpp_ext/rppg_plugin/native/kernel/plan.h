#pragma once

#include "job.h"

namespace rppg {

// The job with the tile size and number of splits that should finish first.
Job plan(const RppgTdconvShape& shape, const RppgTdconvBuffers& buffers, const Device& device, bool hopper);

}  // namespace rppg
