// The TensorRT plugin: shapes, types and stored fields around the kernel's C interface.
#pragma once

#include <NvInferRuntime.h>

#include <array>

#include "tdconv.h"

namespace rppg {

// These three must equal the ones in rppg_plugin/__init__.py.
inline constexpr char kName[] = "RppgTdConv";
inline constexpr char kVersion[] = "1";
inline constexpr char kNamespace[] = "rppg_edge";

// The node's attributes, which an engine stores as well. enqueue() is not told how many inputs there are.
enum Setting { kFrames, kRows, kColumns, kHasResidual };
inline constexpr std::array kSettingNames{"frames", "rows", "columns", "has_residual"};
using Settings = std::array<int32_t, kSettingNames.size()>;

// Logs a fault, if there is one, and returns TensorRT's status for it.
int32_t report(const char* fault) noexcept;

// The settings as named fields; given null, just their names.
class Fields {
 public:
  explicit Fields(const Settings* settings) noexcept;
  Fields(const Fields&) = delete;
  const nvinfer1::PluginFieldCollection* get() const noexcept { return &collection_; }

 private:
  std::array<nvinfer1::PluginField, kSettingNames.size()> fields_;
  nvinfer1::PluginFieldCollection collection_;
};

class Plugin final : public nvinfer1::IPluginV3,
                     public nvinfer1::IPluginV3OneCore,
                     public nvinfer1::IPluginV3OneBuild,
                     public nvinfer1::IPluginV3OneRuntime {
 public:
  explicit Plugin(const Settings& settings) noexcept : settings_(settings), fields_(&settings_) {}

  nvinfer1::IPluginCapability* getCapabilityInterface(nvinfer1::PluginCapabilityType type) noexcept override;
  Plugin* clone() noexcept override;

  const char* getPluginName() const noexcept override { return kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }

  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t getOutputDataTypes(nvinfer1::DataType* outputs, int32_t, const nvinfer1::DataType*,
                             int32_t) const noexcept override;
  int32_t getOutputShapes(const nvinfer1::DimsExprs* inputs, int32_t input_count, const nvinfer1::DimsExprs*, int32_t,
                          nvinfer1::DimsExprs* outputs, int32_t, nvinfer1::IExprBuilder&) noexcept override;
  bool supportsFormatCombination(int32_t position, const nvinfer1::DynamicPluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override;
  int32_t configurePlugin(const nvinfer1::DynamicPluginTensorDesc* inputs, int32_t input_count,
                          const nvinfer1::DynamicPluginTensorDesc*, int32_t) noexcept override;
  size_t getWorkspaceSize(const nvinfer1::DynamicPluginTensorDesc*, int32_t, const nvinfer1::DynamicPluginTensorDesc*,
                          int32_t) const noexcept override;

  int32_t onShapeChange(const nvinfer1::PluginTensorDesc* inputs, int32_t input_count,
                        const nvinfer1::PluginTensorDesc*, int32_t) noexcept override;
  int32_t enqueue(const nvinfer1::PluginTensorDesc* descriptions, const nvinfer1::PluginTensorDesc*,
                  const void* const* inputs, void* const* outputs, void* workspace,
                  cudaStream_t stream) noexcept override;
  Plugin* attachToContext(nvinfer1::IPluginResourceContext*) noexcept override { return clone(); }
  const nvinfer1::PluginFieldCollection* getFieldsToSerialize() noexcept override { return fields_.get(); }

 private:
  int32_t expected_inputs() const noexcept;
  RppgTdconvShape shape_of(const nvinfer1::PluginTensorDesc* inputs) const noexcept;
  const char* check(const nvinfer1::PluginTensorDesc* inputs, int32_t input_count) const noexcept;

  Settings settings_;
  Fields fields_;
};

}  // namespace rppg
