// Runs both paths for compute-sanitizer. Each argument is batch,frames,rows,columns,in_channels,out_channels.
#include "support.h"
#include "tdconv.h"

int main(int count, char** arguments) {
  const auto filled = [](size_t bytes) { return upload(std::vector<char>(bytes, 0x21)); };  // 0.01 in FP16
  for (int i = 1; i < count; ++i) {
    RppgTdconvShape shape;
    REQUIRE(std::sscanf(arguments[i], "%d,%d,%d,%d,%d,%d", &shape.batch, &shape.frames, &shape.rows, &shape.columns,
                        &shape.in_channels, &shape.out_channels) == 6);
    const size_t tokens = size_t(shape.batch) * shape.frames * shape.rows * shape.columns;
    const size_t output_bytes = 2 * tokens * shape.out_channels;
    RppgTdconvBuffers buffers{};
    buffers.tokens = filled(2 * tokens * shape.in_channels);
    buffers.weights = filled(2 * rppg_tdconv_weight_count(&shape));
    buffers.bias = static_cast<float*>(filled(4 * shape.out_channels));
    buffers.residual = filled(output_bytes);
    buffers.workspace_bytes = rppg_tdconv_workspace_bytes();
    for (const RppgTdconvPath path : {RPPG_TDCONV_FASTEST, RPPG_TDCONV_PORTABLE}) {
      // Fresh and unwritten, so that initcheck sees a partial sum or an output that was left out.
      buffers.output = allocate(output_bytes);
      buffers.workspace = allocate(buffers.workspace_bytes);
      REQUIRE(rppg_tdconv(&shape, &buffers, path, nullptr) == nullptr);
      download(buffers.output, output_bytes);
    }
  }
}
