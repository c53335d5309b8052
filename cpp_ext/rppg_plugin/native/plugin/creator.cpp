// How TensorRT finds the plugin in this library, and makes one from a node's attributes or an engine's stored fields.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <new>

#include "plugin.h"

using namespace nvinfer1;

namespace rppg {
namespace {

std::atomic<ILoggerFinder*> logger_finder;

// A whole number from 0 up, or -1 if there is none of that name. ONNX integers may arrive in either width.
int32_t read_setting(const PluginFieldCollection* fields, const char* name) {
  for (int32_t i = 0; fields && i < fields->nbFields; ++i) {
    const PluginField& field = fields->fields[i];
    if (!field.name || std::strcmp(field.name, name) != 0 || !field.data || field.length != 1) continue;
    int32_t narrow = -1;
    int64_t wide = -1;
    // An engine's stored fields need not be aligned.
    if (field.type == PluginFieldType::kINT32) std::memcpy(&narrow, field.data, sizeof narrow);
    if (field.type == PluginFieldType::kINT64) std::memcpy(&wide, field.data, sizeof wide);
    return wide >= 0 && wide <= INT32_MAX ? wide : narrow;
  }
  return -1;
}

class Creator final : public IPluginCreatorV3One {
 public:
  const char* getPluginName() const noexcept override { return kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }
  const PluginFieldCollection* getFieldNames() noexcept override { return names_.get(); }

  IPluginV3* createPlugin(const char*, const PluginFieldCollection* fields, TensorRTPhase) noexcept override {
    Settings settings{};
    for (size_t i = 0; i < settings.size(); ++i) {
      settings[i] = read_setting(fields, kSettingNames[i]);
      if (settings[i] < 0) {
        report("the attributes frames, rows, columns and has_residual must each be one whole number");
        return nullptr;
      }
    }
    const RppgTdconvShape smallest{1, settings[kFrames], settings[kRows], settings[kColumns], 8, 8};
    return report(rppg_tdconv_check(&smallest)) ? nullptr : new (std::nothrow) Plugin(settings);
  }

 private:
  Fields names_{nullptr};
};

}  // namespace

int32_t report(const char* fault) noexcept {
  if (!fault) return 0;
  char message[256];
  std::snprintf(message, sizeof message, "%s: %s", kName, fault);
  ILoggerFinder* finder = logger_finder;
  if (ILogger* logger = finder ? finder->findLogger() : nullptr) {
    logger->log(ILogger::Severity::kERROR, message);
  } else {
    std::fprintf(stderr, "%s\n", message);
  }
  return 1;
}

}  // namespace rppg

extern "C" {

RPPG_EXPORT void setLoggerFinder(ILoggerFinder* finder) { rppg::logger_finder = finder; }

RPPG_EXPORT IPluginCreatorInterface* const* getCreators(int32_t& count) {
  static rppg::Creator creator;
  static IPluginCreatorInterface* const creators[] = {&creator};
  count = 1;
  return creators;
}

// Classes differ between major versions, so a loader must compare this with its own.
RPPG_EXPORT int32_t rppg_plugin_tensorrt_major() { return NV_TENSORRT_MAJOR; }
}
