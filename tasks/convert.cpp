#include "refcnn/convert.hpp"

#include <algorithm>

#include "api/narrowing.hpp"
#include "api/save.hpp"
#include "api/values.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/file_log.hpp"
#include "loaders/save.hpp"
#include "models/description/description.hpp"
#include "tasks/batch_norm_folding.hpp"
#include "tasks/classes.hpp"
#include "tasks/port_tensors.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

/// A file that need not be a model.
struct AnyFile {
  Checkpoint checkpoint;
  std::optional<Network> network;
  /// Why there is no network.
  std::string refusal;
};

bool is_description_file(const fs::path& path) {
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  const Bytes content = read_file(path);
  const std::string_view text = as_text(content.view);
  return text.substr(0, 8).find('{') != text.npos && text.substr(0, 8).find('\0') == text.npos &&
         text.find("\"refcnn\"") != text.npos;
}

AnyFile open_any(const fs::path& path, const ModelOptions& options) {
  // A pipe can be read only once.
  std::error_code ignored;
  const std::optional<Bytes> piped =
      fs::is_other(path, ignored) ? std::optional(read_file(path)) : std::nullopt;
  std::optional<Checkpoint> tensors;
  try {
    Network network = piped ? open_network(*piped, options) : open_network(path, options, &tensors);
    if (!options.labels.empty()) network.labels = options.labels;
    return {network.checkpoint, std::move(network)};
  } catch (const Error& error) {
    const bool meant_as_model = !options.graph.empty() || !options.architecture.empty() ||
                                !options.weights_key.empty() || !options.layers.empty() ||
                                options.task.kind || options.task.confidence || options.task.iou ||
                                is_description_file(path);
    if (meant_as_model) throw;
    const auto load = [&] {
      return piped ? load_checkpoint(*piped, options.load) : load_checkpoint(path, options.load);
    };
    return {tensors ? std::move(*tensors) : in_file(path_text(path), load), std::nullopt,
            error.cause()};
  }
}

/// The file's tensors, folded and reordered as asked. Only its graph can say which are kernels.
Checkpoint arranged_tensors(const AnyFile& file, const ConvertOptions& options, bool is_header,
                            std::vector<std::string>& notes) {
  std::optional<Graph> graph;
  try {
    if (file.network && (options.fold || options.kernel_order || is_header))
      graph = sample_graph(*file.network);
  } catch (const Error& error) {
    if (options.fold) throw;
    notes.push_back("the tensors were written without regard to the layers: " + error.cause());
  }
  const std::string& format = file.checkpoint.format;
  const bool stores_other_order = format == "tflite" || format == "keras" || format == "hdf5";
  Checkpoint tensors = file.checkpoint;
  if (options.fold || (graph && options.kernel_order && stores_other_order)) {
    tensors = graph_weights(*graph, options.kernel_order);
    if (stores_other_order) {
      notes.push_back(fmt::format(
          "the weights are named after their layers; dense ones are [outputs, inputs]{}",
          options.kernel_order ? "" : ", and kernels OIHW"));
    }
  } else if (options.kernel_order) {
    tensors = graph ? with_kernel_order(tensors, *graph, *options.kernel_order)
                    : with_kernel_order(tensors, *options.kernel_order);
    // A stored graph would take the permuted kernels for its own, and give wrong numbers.
    tensors.metadata.erase(kDescriptionKey);
  }
  if (graph && is_header) add_integer_constants(tensors, *graph);
  return tensors;
}

Checkpoint chosen_tensors(const Checkpoint& all, const ConvertOptions& options, bool keeps_integers,
                          Narrowing& narrowing) {
  if (all.empty()) fail("it holds no tensors");
  Checkpoint chosen;
  chosen.metadata = all.metadata;
  for (const NamedTensor& entry : all) {
    const auto matches = [&](const std::string& glob) { return matches_glob(glob, entry.name); };
    if (options.only.empty() || std::ranges::any_of(options.only, matches)) {
      const bool is_kept = keeps_integers && !is_floating(entry.tensor.dtype());
      chosen.add(entry.name, is_kept ? entry.tensor : narrowing.cast(entry.name, entry.tensor));
    }
  }
  if (chosen.empty()) fail("no tensor matches {}", option::kOnly);
  return chosen;
}

}  // namespace

Inspection inspect_file(const fs::path& path, const ModelOptions& options) {
  AnyFile file = open_any(path, options);
  Inspection inspection{std::move(file.checkpoint)};
  std::string& format = inspection.checkpoint.format;
  if (file.network) {
    if (format.empty()) format = file.network->source;
    inspection.notes = file.network->notes;
    try {
      inspection.layers = layer_infos(build_graph(*file.network));
    } catch (const Error& error) {
      if (file.network->source == "description") throw;
      inspection.notes.push_back("no layers are shown: " + error.cause());
    }
  } else if (format == "onnx" || format == "pt2") {
    inspection.notes.push_back("no layers are shown: " + file.refusal);
  }
  return inspection;
}

Written convert_file(const fs::path& path, const fs::path& output, const ConvertOptions& options,
                     const ModelOptions& model_options) {
  const SaveOptions save_options{options.format};
  const std::string_view format = output_format(output, save_options);
  require_writable({output}, {path, model_options.graph});
  const FileLog log(model_options.source_files);
  AnyFile file = open_any(path, model_options);
  if (options.fold && !file.network)
    throw Error("batch norm cannot be folded without the layers: " + file.refusal, path_text(path));
  if (options.fold) file.network = with_batch_norm_folded(*file.network);

  const std::string extension = extension_of(output);
  const bool may_hold_graph = (extension == ".safetensors" || extension == ".json") &&
                              options.only.empty() && options.format.empty() &&
                              !options.kernel_order;
  require_writable({output}, log.files());
  if (may_hold_graph && file.network) {
    if (file.network->task.kind || !model_options.labels.empty())
      require_fit_to_ship(*file.network);
    Written written = save_network(output, *file.network, options.dtype, log.files());
    written.notes.insert(written.notes.begin(), file.network->notes.begin(),
                         file.network->notes.end());
    return written;
  }

  const bool is_header = format == "c-header";
  if (model_options.rounding && !(is_header && file.network)) {
    fail("{} is stored in a quantized model's graph, but only tensors would be written",
         option::kRounding);
  }
  if (model_options.task.kind || !model_options.layers.empty()) {
    fail(
        "a task or a choice of layers is stored with the graph, but only tensors would be written");
  }
  Narrowing narrowing(options.dtype, format == "raw");
  Written written{.files = {output}};
  if (options.fold) written.notes = file.network->notes;
  const Checkpoint tensors = in_file(path_text(path), [&] {
    return chosen_tensors(arranged_tensors(file, options, is_header, written.notes), options,
                          is_header, narrowing);
  });
  save_checkpoint(output, tensors, save_options);
  if (!model_options.labels.empty())
    written.notes.emplace_back(
        "left out the labels, which only a model's .safetensors or .json keeps");
  narrowing.add_notes(written.notes);
  if (may_hold_graph) written.notes.push_back("only the tensors were written: " + file.refusal);
  if (format != "safetensors" && !tensors.metadata.empty()) {
    written.notes.push_back(fmt::format(
        "left out {} metadata entries, which only safetensors keeps", tensors.metadata.size()));
  }
  if (format == "raw") {
    written.load.raw = tensors.begin()->tensor.dtype();
    for (const auto& [name, tensor] : tensors)
      written.load.layout.push_back({name, tensor.shape()});
  }
  return written;
}

}  // namespace refcnn
