#include "plugin.h"

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>

using namespace nvinfer1;

namespace rppg {
namespace {

enum Input { kTokens, kWeights, kBias, kResidual, kMaxInputs };

constexpr char kInputsExpected[] =
    "the inputs must be tokens [batch, tokens, channels], packed weights, bias [channels] and, "
    "with has_residual, a residual";

DataType type_at(int32_t position) { return position == kBias ? DataType::kFLOAT : DataType::kHALF; }

int64_t volume(const Dims& dims) {
  return std::accumulate(dims.d, dims.d + dims.nbDims, int64_t{1}, std::multiplies<>());
}

}  // namespace

Fields::Fields(const Settings* settings) noexcept {
  for (size_t i = 0; i < fields_.size(); ++i) {
    fields_[i] = {kSettingNames[i], settings ? &(*settings)[i] : nullptr, PluginFieldType::kINT32, 1};
  }
  collection_.nbFields = fields_.size();
  collection_.fields = fields_.data();
}

IPluginCapability* Plugin::getCapabilityInterface(PluginCapabilityType type) noexcept {
  if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
  if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
  return static_cast<IPluginV3OneCore*>(this);
}

Plugin* Plugin::clone() noexcept { return new (std::nothrow) Plugin(settings_); }

int32_t Plugin::getOutputDataTypes(DataType* outputs, int32_t, const DataType*, int32_t) const noexcept {
  outputs[0] = DataType::kHALF;
  return 0;
}

int32_t Plugin::getOutputShapes(const DimsExprs* inputs, int32_t input_count, const DimsExprs*, int32_t,
                                DimsExprs* outputs, int32_t, IExprBuilder&) noexcept {
  if (input_count != expected_inputs() || inputs[kTokens].nbDims != 3 || inputs[kBias].nbDims != 1) {
    return report(kInputsExpected);
  }
  outputs[0] = inputs[kTokens];
  outputs[0].d[2] = inputs[kBias].d[0];
  return 0;
}

bool Plugin::supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t,
                                       int32_t) noexcept {
  return tensors[position].desc.type == type_at(position) && tensors[position].desc.format == TensorFormat::kLINEAR;
}

size_t Plugin::getWorkspaceSize(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                                int32_t) const noexcept {
  return rppg_tdconv_workspace_bytes();
}

int32_t Plugin::configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t input_count,
                                const DynamicPluginTensorDesc*, int32_t) noexcept {
  // The batch may be a wildcard here, so check the largest that the engine will take.
  PluginTensorDesc largest[kMaxInputs]{};
  for (int32_t i = 0; i < std::min<int32_t>(input_count, kMaxInputs); ++i) {
    largest[i] = inputs[i].desc;
    for (int32_t axis = 0; axis < largest[i].dims.nbDims; ++axis) {
      if (largest[i].dims.d[axis] < 0) largest[i].dims.d[axis] = inputs[i].max.d[axis];
    }
  }
  return report(check(largest, input_count));
}

int32_t Plugin::onShapeChange(const PluginTensorDesc* inputs, int32_t input_count, const PluginTensorDesc*,
                              int32_t) noexcept {
  return report(check(inputs, input_count));
}

int32_t Plugin::enqueue(const PluginTensorDesc* descriptions, const PluginTensorDesc*, const void* const* inputs,
                        void* const* outputs, void* workspace, cudaStream_t stream) noexcept {
  const RppgTdconvShape shape = shape_of(descriptions);
  const RppgTdconvBuffers buffers{inputs[kTokens],
                                  inputs[kWeights],
                                  static_cast<const float*>(inputs[kBias]),
                                  settings_[kHasResidual] ? inputs[kResidual] : nullptr,
                                  outputs[0],
                                  workspace,
                                  rppg_tdconv_workspace_bytes()};
  return report(rppg_tdconv(&shape, &buffers, RPPG_TDCONV_FASTEST, stream));
}

int32_t Plugin::expected_inputs() const noexcept { return settings_[kHasResidual] ? kMaxInputs : kResidual; }

RppgTdconvShape Plugin::shape_of(const PluginTensorDesc* inputs) const noexcept {
  const Dims& tokens = inputs[kTokens].dims;
  return {int32_t(tokens.d[0]), settings_[kFrames],   settings_[kRows],
          settings_[kColumns],  int32_t(tokens.d[2]), int32_t(inputs[kBias].dims.d[0])};
}

const char* Plugin::check(const PluginTensorDesc* inputs, int32_t input_count) const noexcept {
  if (input_count != expected_inputs() || inputs[kTokens].dims.nbDims != 3 || inputs[kBias].dims.nbDims != 1) {
    return kInputsExpected;
  }
  const RppgTdconvShape shape = shape_of(inputs);
  if (const char* fault = rppg_tdconv_check(&shape)) return fault;
  const int64_t tokens = shape.frames * shape.rows * shape.columns;
  if (inputs[kTokens].dims.d[1] != tokens) return "the number of tokens must be frames * rows * columns";
  if (size_t(volume(inputs[kWeights].dims)) != rppg_tdconv_weight_count(&shape)) {
    return "the weights were packed for other channel counts";
  }
  if (settings_[kHasResidual]) {
    const Dims& residual = inputs[kResidual].dims;
    const int64_t output[] = {shape.batch, tokens, shape.out_channels};
    if (residual.nbDims != 3 || !std::equal(output, output + 3, residual.d)) {
      return "the residual must have the output's shape";
    }
  }
  return nullptr;
}

}  // namespace rppg
