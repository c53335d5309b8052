// Takes the plugin through the calls that TensorRT makes while it builds, stores, loads and runs an engine.
//
// Arguments: LIBRARY FOLDER BATCH TOKENS IN OUT WEIGHT_TILES [ATTRIBUTE=INTEGER]...
// FOLDER holds the inputs as 0.bin, 1.bin, ... and receives output.bin. With "-" nothing runs, and no GPU is needed.
#include <NvInferRuntime.h>
#include <dlfcn.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>

#include "support.h"

using namespace nvinfer1;
using PluginPointer = std::unique_ptr<IPluginV3>;

struct Logger : ILogger, ILoggerFinder {
  void log(Severity, const char* message) noexcept override { std::printf("logged: %s\n", message); }
  ILogger* findLogger() override { return this; }
};

struct UnusedExprBuilder : IExprBuilder {};
struct Extent : IDimensionExpr {};

// Owns copies of fields, as a parser or an engine file does.
class Fields {
 public:
  void add(const std::string& name, const int32_t value) {
    fields_.emplace_back(names_.emplace_back(name).c_str(), &values_.emplace_back(value), PluginFieldType::kINT32, 1);
  }
  PluginPointer create(IPluginCreatorV3One& creator, TensorRTPhase phase) const {
    const PluginFieldCollection collection{int32_t(fields_.size()), fields_.data()};
    PluginPointer plugin(creator.createPlugin("layer", &collection, phase));
    REQUIRE(plugin);
    return plugin;
  }

 private:
  std::deque<std::string> names_;
  std::deque<int32_t> values_;
  std::vector<PluginField> fields_;
};

template <typename Capability>
Capability& as(const PluginPointer& plugin, PluginCapabilityType type) {
  return *static_cast<Capability*>(plugin->getCapabilityInterface(type));
}

IPluginCreatorV3One& load_creator(const char* path) {
  static Logger logger;
  void* library = dlopen(path, RTLD_NOW);
  REQUIRE(library);
  reinterpret_cast<void (*)(ILoggerFinder*)>(dlsym(library, "setLoggerFinder"))(&logger);
  int32_t count = 0;
  auto* creators =
      reinterpret_cast<IPluginCreatorInterface* const* (*)(int32_t&)>(dlsym(library, "getCreators"))(count);
  REQUIRE(count == 1);
  return *static_cast<IPluginCreatorV3One*>(creators[0]);
}

// Returns the workspace's size.
size_t negotiate(IPluginV3OneBuild& build, const std::vector<PluginTensorDesc>& inputs,
                 const PluginTensorDesc& output) {
  const int32_t count = inputs.size();
  REQUIRE(build.getNbOutputs() == 1);
  Extent extents[4][3];
  std::vector<DimsExprs> shapes;
  std::vector<DataType> types;
  std::vector<DynamicPluginTensorDesc> tensors;
  for (int32_t i = 0; i <= count; ++i) {
    const PluginTensorDesc& tensor = i < count ? inputs[i] : output;
    tensors.push_back({tensor, tensor.dims, tensor.dims, tensor.dims});
    if (i != 1 && i != 2) tensors[i].desc.dims.d[0] = -1;  // the batch
    if (i == count) break;
    shapes.push_back({tensor.dims.nbDims, {&extents[i][0], &extents[i][1], &extents[i][2]}});
    types.push_back(tensor.type);
  }

  DataType type{};
  REQUIRE(build.getOutputDataTypes(&type, 1, types.data(), count) == 0 && type == output.type);
  DimsExprs shape{};
  UnusedExprBuilder builder;
  REQUIRE(build.getOutputShapes(shapes.data(), count, nullptr, 0, &shape, 1, builder) == 0);
  REQUIRE(shape.nbDims == 3 && shape.d[0] == &extents[0][0] && shape.d[1] == &extents[0][1]);
  REQUIRE(shape.d[2] == &extents[2][0]);
  for (int32_t i = 0; i <= count; ++i) {
    REQUIRE(build.supportsFormatCombination(i, tensors.data(), count, 1));
    auto retyped = tensors, reordered = tensors;
    retyped[i].desc.type = tensors[i].desc.type == DataType::kHALF ? DataType::kFLOAT : DataType::kHALF;
    reordered[i].desc.format = TensorFormat::kHWC8;
    REQUIRE(!build.supportsFormatCombination(i, retyped.data(), count, 1));
    REQUIRE(!build.supportsFormatCombination(i, reordered.data(), count, 1));
  }
  REQUIRE(build.configurePlugin(tensors.data(), count, &tensors[count], 1) == 0);
  return build.getWorkspaceSize(tensors.data(), count, &tensors[count], 1);
}

// Once directly and once from a captured graph, which must agree.
void run(IPluginV3OneRuntime& runtime, const std::vector<PluginTensorDesc>& inputs, const PluginTensorDesc& output,
         size_t workspace_bytes, const std::string& folder) {
  std::vector<const void*> pointers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::ifstream file(folder + "/" + std::to_string(i) + ".bin", std::ios::binary);
    pointers.push_back(upload({std::istreambuf_iterator<char>(file), {}}));
  }
  const size_t bytes = 2 * output.dims.d[0] * output.dims.d[1] * output.dims.d[2];
  void *direct = allocate(bytes), *replayed = allocate(bytes), *workspace = allocate(workspace_bytes);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  REQUIRE(runtime.enqueue(inputs.data(), &output, pointers.data(), &direct, workspace, stream) == 0);
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  REQUIRE(runtime.enqueue(inputs.data(), &output, pointers.data(), &replayed, workspace, stream) == 0);
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphLaunch(executable, stream) == cudaSuccess);
  const std::vector<char> result = download(direct, bytes);
  REQUIRE(result == download(replayed, bytes));
  std::ofstream(folder + "/output.bin", std::ios::binary).write(result.data(), bytes);
}

int main(int count, char** arguments) {
  REQUIRE(count >= 8);
  IPluginCreatorV3One& creator = load_creator(arguments[1]);
  const auto number = [&](int index) { return std::stoll(arguments[index]); };
  const auto tensor = [](Dims dims, DataType type = DataType::kHALF) {
    return PluginTensorDesc{dims, type, TensorFormat::kLINEAR, 1};
  };
  const PluginTensorDesc output = tensor({3, {number(3), number(4), number(6)}});
  std::vector inputs{tensor({3, {number(3), number(4), number(5)}}), tensor({3, {number(7), 128, 64}}),
                     tensor({1, {number(6)}}, DataType::kFLOAT)};

  // The parser passes on only the attributes that the creator names.
  Fields attributes;
  const PluginFieldCollection& names = *creator.getFieldNames();
  for (int i = 8; i < count; ++i) {
    const std::string argument = arguments[i], name = argument.substr(0, argument.find('='));
    if (std::any_of(names.fields, names.fields + names.nbFields, [&](auto& field) { return name == field.name; })) {
      attributes.add(name, std::stoi(argument.substr(name.size() + 1)));
    }
    if (argument == "has_residual=1") inputs.push_back(output);
  }

  // Each copy outlives its source, so a pointer left into the source would show.
  PluginPointer plugin = attributes.create(creator, TensorRTPhase::kBUILD);
  plugin.reset(plugin->clone());
  const auto& core = as<IPluginV3OneCore>(plugin, PluginCapabilityType::kCORE);
  std::printf("%s %s %s\n", core.getPluginName(), core.getPluginVersion(), core.getPluginNamespace());
  const size_t workspace_bytes = negotiate(as<IPluginV3OneBuild>(plugin, PluginCapabilityType::kBUILD), inputs, output);

  const auto runtime = [&]() -> auto& { return as<IPluginV3OneRuntime>(plugin, PluginCapabilityType::kRUNTIME); };
  Fields stored;
  const PluginFieldCollection& fields = *runtime().getFieldsToSerialize();
  for (const PluginField& field : std::vector(fields.fields, fields.fields + fields.nbFields)) {
    REQUIRE(field.type == PluginFieldType::kINT32 && field.length == 1);
    stored.add(field.name, *static_cast<const int32_t*>(field.data));
  }
  plugin = stored.create(creator, TensorRTPhase::kRUNTIME);
  plugin.reset(runtime().attachToContext(nullptr));
  REQUIRE(runtime().onShapeChange(inputs.data(), inputs.size(), &output, 1) == 0);
  if (std::string(arguments[2]) != "-") run(runtime(), inputs, output, workspace_bytes, arguments[2]);
}
