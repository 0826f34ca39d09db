#include "api/save.hpp"

#include "core/dtype.hpp"
#include "loaders/file_writer.hpp"
#include "models/description/description.hpp"

namespace refcnn {

std::vector<std::filesystem::path> save_network(const std::filesystem::path& path,
                                                const Network& network,
                                                std::optional<DType> dtype) {
  const bool two_files = extension_of(path) == ".json";
  if (!two_files && extension_of(path) != ".safetensors") {
    throw Error("a model is written as .safetensors or .json", path_text(path));
  }
  // Not net.safetensors, which may be the very file that net.json is made from.
  std::filesystem::path weights_path = path;
  if (two_files) weights_path.replace_extension(".weights.safetensors");

  const DescribedNetwork described =
      describe_network(network, two_files ? path_text(weights_path.filename()) : "");
  Checkpoint checkpoint;
  for (const auto& [name, tensor] : described.weights) {
    // A lone number is a setting, such as an epsilon that float16 would round to 0.
    const bool is_weight = is_floating(tensor.dtype()) && tensor.rank() > 0;
    checkpoint.add(name, dtype && is_weight ? tensor.cast(*dtype) : tensor);
  }
  if (!two_files) checkpoint.metadata[kDescriptionKey] = described.description;
  save_checkpoint(weights_path, checkpoint);
  if (!two_files) return {path};
  write_file(path, described.description);
  return {path, weights_path};
}

}  // namespace refcnn
