#include <algorithm>
#include <nlohmann/json.hpp>

#include "console.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct InspectFlags : ModelFlags {
  std::string file;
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

std::string layers_text(const Graph& graph) {
  std::vector<Row> rows = {{"layer", "op", "output", "parameters", "FLOPs"}};
  int64_t parameters = 0;
  int64_t flops = 0;
  const auto count = [](int64_t number) { return number > 0 ? with_separators(number) : ""; };
  for (const Node& node : graph.nodes) {
    rows.push_back({node.name, std::string(op_name(node.op)), shape_text(node.shape),
                    count(parameters_of(node)), count(flops_of(graph, node))});
    parameters += parameters_of(node);
    flops += flops_of(graph, node);
  }
  rows.push_back({"total", "", "", count(parameters), count(flops)});
  return fmt::format("{} layers\n", graph.nodes.size()) + table_text(rows, "lllrr");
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

void add_layers(Json& json, const Graph& graph) {
  int64_t parameters = 0;
  int64_t flops = 0;
  for (const Node& node : graph.nodes) {
    std::vector<std::string> inputs;
    for (const NodeId input : node.inputs) inputs.push_back(graph.nodes[input].name);
    json["layers"].push_back({{"name", node.name},
                              {"op", op_name(node.op)},
                              {"inputs", inputs},
                              {"shape", node.shape},
                              {"parameters", parameters_of(node)},
                              {"flops", flops_of(graph, node)}});
    parameters += parameters_of(node);
    flops += flops_of(graph, node);
  }
  json["parameters"] = parameters;
  json["flops"] = flops;
}

ExitStatus inspect(const InspectFlags& flags) {
  const ModelFlags::Opened file = flags.open_any(flags.file);
  std::string format = file.checkpoint.format;
  std::optional<Graph> graph;
  if (file.network) {
    if (format.empty()) format = file.network->source;
    for (const std::string& text : file.network->notes) note(text);
    try {
      graph = build_graph(*file.network);
    } catch (const Error& error) {
      if (file.network->source == "description") throw;
      note("no layers are shown: " + error.cause());
    }
  } else if (format == "onnx" || format == "pt2") {
    note("no layers are shown: " + file.refusal);
  }
  if (flags.json) {
    Json json = {{"format", format}};
    add_tensors(json, file.checkpoint);
    if (graph) add_layers(json, *graph);
    print(json_text(json));
  } else {
    print(fmt::format("{}: {}\n", printable(flags.file), format) + tensors_text(file.checkpoint));
    if (graph) print(layers_text(*graph));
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
