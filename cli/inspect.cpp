#include <algorithm>
#include <nlohmann/json.hpp>

#include "console.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct InspectFlags : ModelFlags {
  std::filesystem::path file;
  bool json = false;
};

std::string tensors_text(const Checkpoint& checkpoint) {
  int64_t elements = 0;
  std::vector<Row> rows;
  for (const auto& [name, tensor] : checkpoint) {
    rows.push_back({name, std::string(dtype_name(tensor.dtype())), shape_text(tensor.shape())});
    elements += tensor.size();
  }
  std::string text =
      fmt::format("{} tensors with {} elements\n", checkpoint.size(), with_separators(elements)) +
      table_text(rows, "lll");
  if (checkpoint.metadata.empty()) return text;
  constexpr size_t kLongest = 100;  // --json has the whole value.
  rows.clear();
  for (const auto& [key, value] : checkpoint.metadata) {
    rows.push_back({key, value.size() > kLongest ? value.substr(0, kLongest) + "..." : value});
  }
  return text + "metadata\n" + table_text(rows, "ll");
}

int64_t total_of(const std::vector<LayerInfo>& layers, int64_t LayerInfo::*field) {
  int64_t total = 0;
  for (const LayerInfo& layer : layers) total += layer.*field;
  return total;
}

std::string layers_text(const std::vector<LayerInfo>& layers) {
  std::vector<Row> rows = {{"layer", "op", "output", "parameters", "FLOPs"}};
  const auto count = [](int64_t number) { return number > 0 ? with_separators(number) : ""; };
  for (const LayerInfo& layer : layers) {
    const TensorInfo& output = layer.output;
    std::string type = shape_text(output.shape);
    if (output.dtype != DType::kFloat32) type += fmt::format(" {}", dtype_name(output.dtype));
    rows.push_back({output.name, layer.op, type, count(layer.parameters), count(layer.flops)});
    if (!output.scale) continue;
    rows.back().insert(rows.back().end(),
                       {fmt::format("{}", *output.scale), std::to_string(output.zero_point)});
    if (rows[0].size() < rows.back().size()) rows[0].insert(rows[0].end(), {"scale", "zero point"});
  }
  rows.push_back({"total", "", "", count(total_of(layers, &LayerInfo::parameters)),
                  count(total_of(layers, &LayerInfo::flops))});
  return fmt::format("{} layers\n", layers.size()) + table_text(rows, "lllrrlr");
}

void add_tensors(Json& json, const Checkpoint& checkpoint) {
  Json& tensors = json["tensors"] = Json::array();
  for (const auto& [name, tensor] : checkpoint) {
    tensors.push_back(
        {{"name", name}, {"dtype", dtype_name(tensor.dtype())}, {"shape", tensor.shape()}});
  }
  // Built from the range, because an ordered object searches all its keys at each insertion.
  json["metadata"] = Json::object_t(checkpoint.metadata.begin(), checkpoint.metadata.end());
}

void add_layers(Json& json, const std::vector<LayerInfo>& layers) {
  for (const LayerInfo& layer : layers) {
    Json entry = {{"name", layer.output.name},
                  {"op", layer.op},
                  {"inputs", layer.inputs},
                  {"shape", layer.output.shape},
                  {"dtype", dtype_name(layer.output.dtype)},
                  {"parameters", layer.parameters},
                  {"flops", layer.flops}};
    if (layer.output.scale) {
      entry["scale"] = *layer.output.scale;
      entry["zero_point"] = layer.output.zero_point;
    }
    json["layers"].push_back(std::move(entry));
  }
  json["parameters"] = total_of(layers, &LayerInfo::parameters);
  json["flops"] = total_of(layers, &LayerInfo::flops);
}

ExitStatus inspect(const InspectFlags& flags) {
  const auto [checkpoint, layers, notes] = inspect_file(flags.file, flags.options());
  for (const std::string& text : notes) note(text);
  if (flags.json) {
    Json json = {{"format", checkpoint.format}};
    add_tensors(json, checkpoint);
    if (!layers.empty()) add_layers(json, layers);
    print(json_text(json));
  } else {
    print(fmt::format("{}: {}\n", printable(path_text(flags.file)), checkpoint.format) +
          tensors_text(checkpoint));
    if (!layers.empty()) print(layers_text(layers));
  }
  return kDone;
}

}  // namespace

Command inspect_command() {
  const auto flags = std::make_shared<InspectFlags>();
  std::vector<Argument> arguments = {{"FILE", &flags->file, "", "Any checkpoint or model"},
                                     {"--json", &flags->json, "", "Print JSON"}};
  flags->declare_model(arguments);
  return {"inspect",
          "List a file's tensors and metadata, and a model's layers",
          {"refcnn inspect checkpoint.pth", "refcnn inspect net.onnx --input-shape 1x3x320x320",
           "refcnn inspect net.bin --raw float64 --layout weight:2x2,bias:2"},
          arguments,
          [flags] { return inspect(*flags); }};
}

}  // namespace refcnn::cli
