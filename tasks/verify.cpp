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

/// A picture keeps its float64 values, whichever back end the model was opened with.
std::vector<Tensor> exact_inputs(const Model& model, const std::vector<InputData>& given) {
  std::vector<Tensor> inputs = fit_inputs(model, given);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const Image* picture = std::get_if<Image>(&given[i]))
      inputs[i] = model.prepare(picture->view(), i);
  }
  return inputs;
}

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
Checkpoint named_layers(const Graph& graph, TraceFiles& files,
                        const verify::StatedMatches& stated) {
  const std::string& stem = files.stem;
  const verify::LayerNames names(graph);
  Checkpoint trace;
  for (const NamedTensor& stored : files.tensors) {
    std::string name = stored.name;
    const bool nameless = name == "tensor" || (files.bare.contains(name) && name == stem);
    if (!stem.empty() && files.tensors.size() == 1 && nameless) {
      name = names.find(stem) ? stem : "output";
      if (name != stem) files.notes.emplace_back("the trace is taken to be the model's output");
    }
    const std::optional<NodeId> id =
        names.find(stated.contains(name) ? stated.at(name).layer : name);
    const Node* node = id ? &graph.nodes[*id] : nullptr;
    trace.add(name, node != nullptr ? files.numbers(stored.name, element_count(node->shape),
                                                    node->element.dtype)
                                    : files.unmatched_numbers(stored.name));
  }
  return trace;
}

/// Empty unless the trace holds them all.
std::vector<Tensor> traced_inputs(const Graph& graph, const Checkpoint& trace) {
  const verify::LayerNames names(graph);
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs) {
    const auto entry = std::find_if(trace.begin(), trace.end(), [&](const NamedTensor& named) {
      return names.find(named.name) == id;
    });
    if (entry == trace.end()) return {};
    const Node& node = graph.nodes[id];
    std::optional<Array> values =
        verify::Traced(entry->tensor, node, verify::has_source_orders(graph)).as(node.shape);
    if (!values) return {};
    // This throws for a value that the input cannot hold, which to_tensor() would wrap around.
    if (!node.element.is_real()) {
      within(fmt::format("the trace's input '{}'", node.name),
             [&] { return entry->tensor.cast(node.element.dtype); });
    }
    inputs.push_back(to_tensor(std::move(*values)));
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
  if (!options.inputs.empty()) inputs = exact_inputs(model, options.inputs);
  const std::shared_ptr<SizedModel> sized =
      inputs.empty() ? sized_for_trace(state, files) : state.sized_for(inputs);
  const Graph& graph = sized->graph();
  if (!inputs.empty()) inputs = stored_inputs(graph, inputs);

  verify::GivenInputs given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    verify::GivenInput& input = given[graph.inputs[i]];
    const NetworkInput& wanted = state.network.inputs[i];
    const int64_t channel_axis = graph.nodes[graph.inputs[i]].channel_axis.value_or(1);
    input = {.tensor = inputs[i],
             .settings = picture_settings(wanted, channel_axis),
             .channels_last = channel_axis == 3,
             .element = takes_bytes(wanted) ? ElementType{wanted.element.dtype} : wanted.element};
    if (const Image* picture = std::get_if<Image>(&options.inputs[i])) input.picture = *picture;
  }
  const verify::StatedMatches stated =
      options.map.empty()
          ? verify::StatedMatches()
          : in_file(path_text(options.map), [&] { return read_stated_matches(options.map); });
  const Checkpoint trace = named_layers(graph, files, stated);
  Report report = verify::verify_layers(graph, given, trace, {run_on_fast_back_end}, stated);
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

struct PortRun {
  std::filesystem::path path;
  TraceFiles files;
};

std::vector<PortRun> runs_in(const Model& model, const std::vector<std::filesystem::path>& traces) {
  // Only text needs the layers' names, and only the names where the input's size is open.
  std::optional<Graph> graph;
  std::optional<verify::LayerNames> names;
  const auto layers = [&](const std::string& name) -> std::optional<text::LoggedLayer> {
    if (!graph) names.emplace(graph.emplace(sample_graph(state_of(model).network)));
    const std::optional<NodeId> id = names->find(name);
    if (!id) return std::nullopt;
    return text::LoggedLayer{element_count(graph->nodes[*id].shape), *id};
  };
  std::vector<PortRun> runs;
  for (const std::filesystem::path& path : traces) {
    for (TraceFiles& files : in_file(path_text(path), [&] { return read_trace(path, layers); }))
      runs.push_back({path, std::move(files)});
  }
  return runs;
}

/// Every layer of another export of the model, on the same inputs.
TraceFiles layers_of_export(const Model& model, const std::filesystem::path& path,
                            const VerifyOptions& options) {
  if (options.inputs.empty())
    fail("it is a model, so it needs an input to run on; give one with {}", option::kVerifyInputs);
  const Model other(path, {.backend = Backend::kReference});
  const std::vector<Tensor> inputs = exact_inputs(model, options.inputs);
  const std::shared_ptr<SizedModel> own = state_of(model).sized_for(inputs),
                                    exported = state_of(other).sized_for(inputs);
  Checkpoint layers;
  const std::vector<Tensor> outputs = exported->trace(inputs, layers);
  const std::vector<GraphOutput>&wanted = own->graph().outputs, &given = exported->graph().outputs;
  if (wanted.size() != given.size()) return {layers};
  // Its outputs stand for the model's, whatever an inner layer of it holds or is called.
  TraceFiles files;
  std::set<NodeId> taken;
  std::set<std::string> used;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto namesake = std::ranges::find(given, wanted[i].name, &GraphOutput::name);
    const size_t index = namesake != given.end() ? namesake - given.begin() : i;
    used.insert(exported->graph().nodes[given[index].node].name);
    if (taken.insert(wanted[i].node).second)
      files.tensors.add(own->graph().nodes[wanted[i].node].name, outputs[index]);
  }
  const verify::LayerNames names(own->graph());
  for (const auto& [name, tensor] : layers) {
    if (!used.contains(name) && !taken.contains(names.find(name).value_or(-1)))
      files.tensors.add(name, tensor);
  }
  return files;
}

/// Runs may share one set of inputs, unless their traces hold their own.
std::vector<InputData> inputs_of_run(const Model& model, const std::vector<PortRun>& runs,
                                     size_t run, const std::vector<InputData>& all) {
  const std::vector<TensorInfo>& wanted = state_of(model).inputs;
  if (runs.size() > 1 && all.size() == runs.size() * wanted.size()) {
    return {all.begin() + std::ptrdiff_t(run * wanted.size()),
            all.begin() + std::ptrdiff_t((run + 1) * wanted.size())};
  }
  if (runs.size() > 1 && all.size() > wanted.size())
    fail("there are {} runs, but {} inputs", runs.size(), all.size());
  const Checkpoint& traced = runs[run].files.tensors;
  const bool has_own =
      run > 0 && (traced.find("input") != nullptr || traced.find(wanted[0].name) != nullptr);
  return has_own ? std::vector<InputData>() : all;
}

}  // namespace

Report verify_trace(const Model& model, const Checkpoint& trace, const VerifyOptions& options) {
  return verify_files(model, {trace}, options);
}

Report verify_trace(const Model& model, const std::filesystem::path& trace,
                    const VerifyOptions& options) {
  return verify_traces(model, {trace}, options);
}

Report verify_traces(const Model& model, const std::vector<std::filesystem::path>& traces,
                     const VerifyOptions& options) {
  const std::vector<PortRun> runs = runs_in(model, traces);
  if (runs.empty()) fail("there is no trace to verify");
  std::optional<Report> chosen;
  size_t chosen_run = 0;
  for (size_t run = 0; run < runs.size() && (!chosen || chosen->findings.empty()); ++run) {
    VerifyOptions own = options;
    own.inputs = inputs_of_run(model, runs, run, options.inputs);
    Report report = in_file(path_text(runs[run].path), [&] {
      return verify_files(
          model,
          runs[run].files.is_model ? layers_of_export(model, runs[run].path, own) : runs[run].files,
          own);
    });
    if (!chosen || !report.findings.empty() || (!chosen->complete() && report.complete()))
      chosen = std::move(report), chosen_run = run;
  }
  if (runs.size() > 1) {
    chosen->notes.push_back(
        chosen->findings.empty()
            ? fmt::format("no mistake was found in any of the {} runs; this is run {}", runs.size(),
                          chosen_run + 1)
            : fmt::format("this is run {} of {}, the first with a mistake", chosen_run + 1,
                          runs.size()));
  }
  return std::move(*chosen);
}

std::map<std::string, std::string> exported_layer_names(const Bytes& pt2) {
  return pt2_layer_names(pt2);
}

}  // namespace refcnn
