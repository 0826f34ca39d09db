#include "api/save.hpp"

#include "api/loaded_model.hpp"
#include "api/narrowing.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "graph/quantized.hpp"
#include "loaders/save.hpp"
#include "models/description/description.hpp"

namespace refcnn {
namespace {

std::string counted(size_t count, std::string_view one, std::string_view several) {
  return fmt::format("{} {}", count, count == 1 ? one : several);
}

/// A training checkpoint also holds the optimizer's state and the arguments of the run, which its
/// owner does not mean to ship.
void note_left_out(const Checkpoint& source, const Checkpoint& weights,
                   std::vector<std::string>& notes) {
  size_t tensors = 0;
  for (const NamedTensor& entry : source) tensors += weights.find(entry.name) == nullptr ? 1 : 0;
  const size_t entries = source.metadata.size() - source.metadata.count(kDescriptionKey);
  std::string counts = tensors > 0 ? counted(tensors, "tensor", "tensors") : "";
  if (tensors > 0 && entries > 0) counts += " and ";
  if (entries > 0) counts += counted(entries, "metadata entry", "metadata entries");
  if (counts.empty()) return;
  notes.push_back(fmt::format(
      "left out {} that the graph does not use; with {} set to safetensors, a conversion keeps "
      "everything but writes no graph",
      counts, option::kConvertFormat));
}

}  // namespace

void require_model_extension(const std::filesystem::path& path) {
  if (extension_of(path) != ".json" && extension_of(path) != ".safetensors") {
    throw Error("a model is written as .safetensors or .json", path_text(path));
  }
}

Written save_network(const std::filesystem::path& path, const Network& network,
                     std::optional<DType> dtype, const std::vector<std::filesystem::path>& kept) {
  const bool two_files = extension_of(path) == ".json";
  require_model_extension(path);
  Written written{.files = {path}};
  // Not net.safetensors, which may be the very file that net.json is made from.
  if (two_files) written.files.emplace_back(path).replace_extension(".weights.safetensors");
  const std::filesystem::path& weights_path = written.files.back();
  require_writable(written.files, kept);

  if (dtype && dtype_size(*dtype) < sizeof(float) && has_quantized_values(sample_graph(network))) {
    fail("{} would round the scales of a quantized model, and so change its integers",
         option::kConvertDType);
  }
  const DescribedNetwork described =
      describe_network(network, two_files ? path_text(weights_path.filename()) : "");
  written.notes = described.notes;
  written.whole_model = described.notes.empty();
  note_left_out(network.checkpoint, described.weights, written.notes);
  Narrowing narrowing(dtype);
  Checkpoint checkpoint;
  for (const auto& [name, tensor] : described.weights) {
    // A lone number is a setting, such as an epsilon that float16 would round to 0.
    const bool is_weight = is_floating(tensor.dtype()) && tensor.rank() > 0;
    checkpoint.add(name, is_weight ? narrowing.cast(name, tensor) : tensor);
  }
  narrowing.add_notes(written.notes);

  FileSet files;
  if (two_files) {
    files.add(path).write(described.description);
  } else {
    checkpoint.metadata[kDescriptionKey] = described.description;
  }
  write_checkpoint(files.add(weights_path), checkpoint);
  files.commit();
  return written;
}

Written save_model(const Model& model, const std::filesystem::path& output,
                   std::optional<DType> dtype) {
  return save_network(output, state_of(model).network, dtype, model.files());
}

}  // namespace refcnn
