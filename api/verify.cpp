#include "api/verify.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "verify/verify.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

struct TraceFiles {
  Checkpoint tensors;
  /// Those that are still bytes, because only their layer's size tells floats from doubles.
  std::set<std::string> bare;
  std::vector<std::string> notes;
};

/// Read as floats, the low half of a double is a wild number, or has only its top bits set.
bool looks_like_floats(std::span<const std::byte> bytes) {
  constexpr size_t kFewest = 16;
  size_t telling = 0;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    if ((load_unaligned<std::uint32_t>(&bytes[at]) & 0x1FFFFFFF) == 0) continue;
    const float size = std::abs(load_unaligned<float>(&bytes[at]));
    if (!(size > 1e-12F && size < 1e12F)) return false;
    ++telling;
  }
  return telling >= kFewest;
}

Tensor as_numbers(const Tensor& bare, int64_t expected) {
  const int64_t size = bare.size();
  const bool floats = size == 4 * expected || size % 8 != 0 || looks_like_floats(bare.bytes());
  return {floats ? DType::kFloat32 : DType::kFloat64,
          {size / (floats ? 4 : 8)},
          Bytes{bare.bytes(), std::make_shared<Tensor>(bare)}};
}

void add_file(TraceFiles& files, const fs::path& path) {
  const std::string name = path_text(path.stem());
  if (files.tensors.find(name) != nullptr) fail("another file holds '{}' too; keep one", name);
  if (extension_of(path) == ".bin") {
    const Bytes content = read_file(path);
    const auto size = std::ssize(content.view);
    if (size % 4 != 0) fail("its {} bytes are not a whole number of floats or doubles", size);
    files.bare.insert(name);
    return files.tensors.add(name, Tensor(DType::kUInt8, {size}, content));
  }
  const Checkpoint file = load_checkpoint(path);
  if (file.size() != 1) fail("it holds {} tensors, but must hold one layer's output", file.size());
  files.tensors.add(name, file.begin()->tensor);
}

TraceFiles read_folder(const fs::path& folder) {
  std::set<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!path_text(entry->path().filename()).starts_with('.')) paths.insert(entry->path());
  }
  if (error) fail("cannot list the folder: {}", error.message());
  TraceFiles files;
  std::vector<std::string> skipped;
  for (const fs::path& path : paths) {
    const std::string extension = extension_of(path);
    if (extension == ".npy" || extension == ".txt" || extension == ".bin") {
      in_file(path_text(path), [&] { add_file(files, path); });
    } else {
      skipped.push_back(path_text(path.filename()));
    }
  }
  if (files.tensors.empty()) fail("the folder holds no NAME.npy, NAME.txt or NAME.bin");
  if (!skipped.empty()) files.notes.push_back("not .npy, .txt or .bin: " + listed(skipped));
  return files;
}

TraceFiles read_trace(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return read_folder(path);
  TraceFiles files;
  try {
    files.tensors = load_checkpoint(path);
  } catch (const Error&) {
    if (extension_of(path) != ".bin") throw;
    add_file(files, path);
  }
  return files;
}

/// The shape of the input that a traced tensor stands for, whatever its layout and batch.
Shape input_shape(const Tensor& traced, const Shape& usual) {
  Shape shape = traced.shape();
  if (shape.size() + 1 == usual.size() && shape.size() > 1) shape.insert(shape.begin(), 1);
  if (shape.size() == usual.size()) {
    const bool last = shape.size() > 2 && shape[1] != usual[1] && shape.back() == usual[1];
    if (last) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return shape;
  }
  shape = usual;
  if (!shape.empty()) shape[0] = 1;
  if (std::count(shape.begin(), shape.end(), -1) > 0 || traced.size() == 0 ||
      traced.size() % element_count(shape) != 0) {
    fail(
        "the trace's input has {} values, but the model takes {}; give its shape with "
        "{}",
        traced.size(), shape_text(usual), option::kInputShapes);
  }
  if (!shape.empty()) shape[0] = traced.size() / element_count(shape);
  return shape;
}

std::shared_ptr<SizedModel> sized_for_trace(LoadedModel& model, const TraceFiles& files) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs()) {
    const bool by_alias = model.inputs().size() == 1 && files.tensors.find(input.name) == nullptr;
    const std::string name = by_alias ? "input" : input.name;
    const Tensor* traced = files.tensors.find(name);
    if (traced == nullptr) return model.sized();
    const bool sized = std::count(input.shape.begin(), input.shape.end(), -1) == 0;
    shapes.push_back(input_shape(files.bare.contains(name)
                                     ? as_numbers(*traced, sized ? element_count(input.shape) : 0)
                                     : *traced,
                                 input.shape));
  }
  return model.sized(shapes);
}

/// `stem` names a file's only tensor where its own name means nothing to the model.
Checkpoint named_layers(const Graph& graph, TraceFiles& files, const std::string& stem) {
  Checkpoint trace;
  for (const auto& [stored, tensor] : files.tensors) {
    std::string name = stored;
    const bool nameless = stored == "tensor" || (files.bare.contains(stored) && stored == stem);
    if (!stem.empty() && files.tensors.size() == 1 && nameless) {
      name = verify::traced_layer(graph, stem) ? stem : "output";
      if (name != stem) files.notes.emplace_back("the trace is taken to be the model's output");
    }
    const std::optional<NodeId> id = verify::traced_layer(graph, name);
    const bool bare = id && files.bare.contains(stored);
    trace.add(name, bare ? as_numbers(tensor, element_count(graph.nodes[*id].shape)) : tensor);
  }
  return trace;
}

std::optional<std::vector<Tensor>> traced_inputs(const Graph& graph, const Checkpoint& trace) {
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs) {
    const auto entry = std::find_if(trace.begin(), trace.end(), [&](const NamedTensor& named) {
      return verify::traced_layer(graph, named.name) == id;
    });
    if (entry == trace.end()) return std::nullopt;
    inputs.push_back(to_tensor(*verify::Traced{entry->tensor}.as(graph.nodes[id].shape)));
  }
  return inputs;
}

verify::Report verify_files(LoadedModel& model, TraceFiles files, const VerifyInput& input,
                            const std::string& stem) {
  if (input.picture && !input.tensors.empty()) fail("give a picture or tensors, not both");
  const std::vector<Tensor> tensors =
      input.picture ? std::vector{model.prepare(input.picture->view())} : input.tensors;
  const std::shared_ptr<SizedModel> sized =
      tensors.empty() ? sized_for_trace(model, files) : model.sized_for(tensors);
  const Graph& graph = sized->graph();
  verify::GivenInputs given;
  for (size_t i = 0; i < tensors.size(); ++i) {
    given[graph.inputs[i]] = {tensors[i], model.network().inputs[i].image, input.picture,
                              is_channels_last(tensors[i].shape())};
  }
  const Checkpoint trace = named_layers(graph, files, stem);
  const auto quick = [](Graph edited, const std::vector<Tensor>& values) {
    return SizedModel(std::move(edited), {}).run(values, Backend::kFast)[0];
  };
  verify::Report report = verify::verify_layers(graph, given, trace, {quick});
  report.notes.insert(report.notes.begin(), files.notes.begin(), files.notes.end());

  const auto inputs = tensors.empty() ? traced_inputs(graph, trace) : tensors;
  // The fast back end may spread a NaN further than the reference does.
  const auto is_finite = [](const Tensor& tensor) {
    const std::vector<float> values = tensor.to_vector<float>();
    return std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
  };
  if (inputs && std::all_of(inputs->begin(), inputs->end(), is_finite)) {
    verify::verify_fast_path(graph, *inputs, sized->run(*inputs, Backend::kFast), report);
  }
  return report;
}

}  // namespace

verify::Report verify_trace(LoadedModel& model, const Checkpoint& trace, const VerifyInput& input) {
  return verify_files(model, {trace}, input, "");
}

verify::Report verify_trace(LoadedModel& model, const fs::path& trace, const VerifyInput& input) {
  return in_file(path_text(trace), [&] {
    std::error_code error;
    const std::string stem = fs::is_directory(trace, error) ? "" : path_text(trace.stem());
    return verify_files(model, read_trace(trace), input, stem);
  });
}

}  // namespace refcnn
