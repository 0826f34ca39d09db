#include "refcnn/verify.hpp"

#include <algorithm>
#include <cmath>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "loaders/file.hpp"
#include "models/pt2/import.hpp"
#include "tasks/trace_files.hpp"
#include "verify/verify.hpp"

namespace refcnn {
namespace {

/// The shape of the input that a traced tensor stands for, whatever its layout and batch.
Shape traced_input_shape(const Tensor& traced, const Shape& usual, int64_t channel_axis) {
  Shape shape = traced.shape();
  if (shape.size() + 1 == usual.size() && shape.size() > 1) shape.insert(shape.begin(), 1);
  if (shape.size() == usual.size()) {
    if (shape.size() < 3 || shape[channel_axis] == usual[channel_axis]) return shape;
    Shape other = shape;
    std::rotate(other.begin() + 1, channel_axis == 1 ? other.end() - 1 : other.begin() + 2,
                other.end());
    return other[channel_axis] == usual[channel_axis] ? other : shape;
  }
  shape = usual;
  if (!shape.empty()) shape[0] = 1;
  if (!is_sized(shape) || traced.size() == 0 || traced.size() % element_count(shape) != 0) {
    fail("the trace's input has {} values, but the model takes {}; give its shape with {}",
         traced.size(), shape_text(usual), option::kInputShapes);
  }
  if (!shape.empty()) shape[0] = traced.size() / element_count(shape);
  return shape;
}

std::shared_ptr<SizedModel> sized_for_trace(Model::State& model, const TraceFiles& files) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs) {
    const bool by_alias = model.inputs.size() == 1 && files.tensors.find(input.name) == nullptr;
    const std::string name = by_alias ? "input" : input.name;
    if (files.tensors.find(name) == nullptr) return model.sized();
    const Tensor traced =
        files.numbers(name, is_sized(input.shape) ? element_count(input.shape) : 0, input.dtype);
    const int64_t channel_axis = input.shape.size() > 2 ? model.channel_axis(shapes.size()) : 1;
    shapes.push_back(traced_input_shape(traced, input.shape, channel_axis));
  }
  return model.sized(shapes);
}

/// A file's only tensor goes by the file's name where its own means nothing to the model.
Checkpoint named_layers(const Graph& graph, TraceFiles& files) {
  const std::string& stem = files.stem;
  Checkpoint trace;
  for (const NamedTensor& stored : files.tensors) {
    std::string name = stored.name;
    const bool nameless = name == "tensor" || (files.bare.contains(name) && name == stem);
    if (!stem.empty() && files.tensors.size() == 1 && nameless) {
      name = verify::traced_layer(graph, stem) ? stem : "output";
      if (name != stem) files.notes.emplace_back("the trace is taken to be the model's output");
    }
    const std::optional<NodeId> id = verify::traced_layer(graph, name);
    const Node* node = id ? &graph.nodes[*id] : nullptr;
    trace.add(name, node != nullptr ? files.numbers(stored.name, element_count(node->shape),
                                                    node->element.dtype)
                                    : stored.tensor);
  }
  return trace;
}

/// Empty unless the trace holds them all.
std::vector<Tensor> traced_inputs(const Graph& graph, const Checkpoint& trace) {
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs) {
    const auto entry = std::find_if(trace.begin(), trace.end(), [&](const NamedTensor& named) {
      return verify::traced_layer(graph, named.name) == id;
    });
    if (entry == trace.end()) return {};
    const Node& node = graph.nodes[id];
    Array values = verify::Traced(entry->tensor, graph, id).as(node.shape).value();
    // This throws for a value that the input cannot hold, which to_tensor() would wrap around.
    if (!node.element.is_real()) {
      within(fmt::format("the trace's input '{}'", node.name),
             [&] { return entry->tensor.cast(node.element.dtype); });
    }
    inputs.push_back(to_tensor(std::move(values)));
  }
  return inputs;
}

bool is_finite_as_float(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_vector<float>(), [](float x) { return std::isfinite(x); });
}

Tensor run_on_fast_back_end(Graph graph, const std::vector<Tensor>& inputs) {
  return SizedModel(std::move(graph), {}).run(inputs, Backend::kFast)[0];
}

Report verify_files(const Model& model, TraceFiles files, const VerifyOptions& options) {
  Model::State& state = state_of(model);
  std::vector<Tensor> inputs;
  if (!options.inputs.empty()) inputs = fit_inputs(model, options.inputs);
  const std::shared_ptr<SizedModel> sized =
      inputs.empty() ? sized_for_trace(state, files) : state.sized_for(inputs);
  const Graph& graph = sized->graph();
  if (!inputs.empty()) inputs = stored_inputs(graph, inputs);

  verify::GivenInputs given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    verify::GivenInput& input = given[graph.inputs[i]];
    const NetworkInput& wanted = state.network.inputs[i];
    input = {.tensor = inputs[i],
             .settings = picture_settings(wanted),
             .channels_last = graph.nodes[graph.inputs[i]].channel_axis == 3,
             .element = takes_bytes(wanted) ? ElementType{wanted.element.dtype} : wanted.element};
    if (const Image* picture = std::get_if<Image>(&options.inputs[i])) input.picture = *picture;
  }
  const Checkpoint trace = named_layers(graph, files);
  Report report = verify::verify_layers(graph, given, trace, {run_on_fast_back_end});
  report.partial = options.partial;
  report.notes.insert(report.notes.begin(), files.notes.begin(), files.notes.end());
  if (std::ranges::any_of(given,
                          [](const auto& input) { return input.second.picture.has_value(); })) {
    report.notes.insert(report.notes.begin(), state.picture_notes.begin(),
                        state.picture_notes.end());
  }

  if (inputs.empty()) inputs = traced_inputs(graph, trace);
  // The fast back end may spread a NaN further than the reference does.
  if (!inputs.empty() && std::ranges::all_of(inputs, is_finite_as_float)) {
    verify::verify_fast_path(graph, inputs, sized->run(inputs, Backend::kFast), report);
  }
  return report;
}

}  // namespace

Report verify_trace(const Model& model, const Checkpoint& trace, const VerifyOptions& options) {
  return verify_files(model, {trace}, options);
}

Report verify_trace(const Model& model, const std::filesystem::path& trace,
                    const VerifyOptions& options) {
  return in_file(path_text(trace), [&] { return verify_files(model, read_trace(trace), options); });
}

std::map<std::string, std::string> exported_layer_names(const Bytes& pt2) {
  return pt2_layer_names(pt2);
}

}  // namespace refcnn
