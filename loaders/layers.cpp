// Checkpoints as maps of layers, and convolution weights in other orders.
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {
namespace {

// A name splits at its last dot, so the dots of a tensor's own key are written as in a URL.
constexpr std::string_view kDot = "%2E";
constexpr std::string_view kPercent = "%25";
/// The key of an empty tensor that stands for a layer with none. No escaped key can equal it.
constexpr std::string_view kPlaceholder = "%empty";

std::string escaped(std::string_view key) {
  std::string text;
  for (const char& letter : key) {
    text += letter == '.' ? kDot : letter == '%' ? kPercent : std::string_view(&letter, 1);
  }
  return text;
}

std::string restored(std::string_view text) {
  std::string key;
  while (!text.empty()) {
    const bool escape = text.starts_with(kDot) || text.starts_with(kPercent);
    key += text.starts_with(kDot) ? '.' : text[0];
    text.remove_prefix(escape ? kDot.size() : 1);
  }
  return key;
}

}  // namespace

Layers to_layers(const Checkpoint& checkpoint) {
  Layers layers;
  for (const auto& [name, tensor] : checkpoint) {
    const size_t dot = name.rfind('.');
    auto& layer = layers[name.substr(0, dot == std::string::npos ? 0 : dot)];
    const std::string key = name.substr(dot + 1);
    if (key == kPlaceholder && tensor.size() == 0) continue;
    if (!layer.emplace(restored(key), tensor).second) {
      fail("'{}' and another name give the same layer and key", name);
    }
  }
  return layers;
}

void save_layers(const std::filesystem::path& path, const Layers& layers,
                 const SaveOptions& options) {
  Checkpoint checkpoint;
  for (const auto& [layer, tensors] : layers) {
    const std::string prefix = layer.empty() ? "" : layer + ".";
    if (tensors.empty()) checkpoint.add(prefix + std::string(kPlaceholder), Tensor());
    for (const auto& [key, tensor] : tensors) {
      checkpoint.add(key.empty() ? layer + "." : prefix + escaped(key), tensor);
    }
  }
  save_checkpoint(path, checkpoint, options);
}

Layers load_layers(const std::filesystem::path& path, const LoadOptions& options) {
  return to_layers(load_checkpoint(path, options));
}

Checkpoint with_kernel_order(const Checkpoint& checkpoint, KernelOrder order) {
  const Shape axes = order == KernelOrder::kHwio ? Shape{2, 3, 1, 0} : Shape{0, 2, 3, 1};
  Checkpoint result;
  result.format = checkpoint.format;
  result.metadata = checkpoint.metadata;
  for (const auto& [name, tensor] : checkpoint) {
    result.add(name, tensor.rank() == 4 ? permuted(tensor, axes) : tensor);
  }
  return result;
}

}  // namespace refcnn
