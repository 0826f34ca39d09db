#include "targets.hpp"

#include "loaders/bare.hpp"
#include "loaders/bmp.hpp"
#include "loaders/exif.hpp"
#include "loaders/flax.hpp"
#include "loaders/npy.hpp"
#include "loaders/pickle/torch.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/text/log.hpp"
#include "loaders/text/text.hpp"
#include "loaders/tiff.hpp"
#include "loaders/torch7.hpp"
#include "models/keras/import.hpp"
#include "models/network.hpp"

namespace refcnn::fuzz {
namespace {

/// Small, so that the limits are reached often and no input is slow by right.
constexpr Limits kLimits{.max_keys = 10'000,
                         .max_pixels = 1 << 16,
                         .expansion_allowance = 1 << 20,
                         .max_layer_elements = 1 << 20};

void read_all(const Checkpoint& checkpoint) {
  for (const NamedTensor& entry : checkpoint) entry.tensor.to_vector<double>();
}

bool anything(const Bytes&) { return true; }

template <void (*kRead)(const Bytes&, Reading&), bool (*kMatches)(const Bytes&) = anything>
void read_with(const Bytes& content) {
  if (!kMatches(content)) return;
  Reading reading(content.view.size(), kLimits);
  kRead(content, reading);
  read_all(reading.result);
}

/// A CRC of 0 is not checked, which lets a changed member reach its parser.
Bytes without_crcs(const Bytes& content) {
  std::vector<std::byte> bytes(content.view.begin(), content.view.end());
  const std::string_view text = as_text(content.view);
  for (const auto& [mark, offset] : {std::pair("PK\3\4", 14), std::pair("PK\1\2", 16)}) {
    for (size_t at = text.find(mark); at != text.npos; at = text.find(mark, at + 1)) {
      if (at + offset + 4 <= bytes.size()) std::fill_n(&bytes[at + offset], 4, std::byte{0});
    }
  }
  return own_bytes(std::move(bytes));
}

void any_checkpoint(const Bytes& content) {
  read_all(load_checkpoint(without_crcs(content), {.limits = kLimits}));
}

void serial_log(const Bytes& content) {
  const auto layers = [](const std::string& name) {
    const text::LoggedLayer layer{4, std::ssize(name)};
    return name.starts_with("conv") ? std::optional(layer) : std::nullopt;
  };
  for (const Checkpoint& run : text::read_log(as_text(content.view), layers, kLimits).runs)
    read_all(run);
}

void tiff_picture(const Bytes& content) {
  if (!is_tiff(as_text(content.view))) return;
  load_image(content, {.limits = kLimits, .alpha = content.view.size() % 2 == 0});
}

void any_model(const Bytes& content) {
  ModelOptions options;
  options.load.limits = kLimits;
  const Network network = open_network(content, options);
  build_graph(network);
  read_all(network.checkpoint);
}

/// Within its file the JSON cannot change its length, so it is also fuzzed alone.
void keras_config(const Bytes& content) {
  ModelOptions options;
  options.load.limits = kLimits;
  const KerasFile stored{.config = std::string(as_text(content.view)),
                         .version = content.view.size() % 2 == 0 ? "2.15" : "3.0"};
  build_graph(keras_network(stored, {}, {content, {}, options}));
}

constexpr Target kTargets[] = {
    {"pickle", read_with<read_pickle>},
    {"legacy", read_with<read_legacy_torch>},
    {"archive", any_checkpoint},
    {"npy", read_with<read_npy>},
    {"safetensors", read_with<read_safetensors, is_safetensors>},
    {"flax", read_with<read_flax>},
    {"torch7", read_with<read_torch7, is_torch7>},
    {"text", read_with<read_text>},
    {"log", serial_log},
    {"tensor-map", read_with<read_tensor_map>},
    {"exif", [](const Bytes& content) { exif_orientation(content); }},
    {"bmp", [](const Bytes& content) { decode_bmp(content, {.limits = kLimits}); }},
    {"tiff", tiff_picture},
    {"onnx", any_model},
    {"pt2", [](const Bytes& content) { any_model(without_crcs(content)); }},
    {"description", any_model},
    {"hdf5", any_checkpoint},
    {"keras", [](const Bytes& content) { any_model(without_crcs(content)); }},
    {"keras-config", keras_config},
    {"tflite", any_model},
};

}  // namespace

std::span<const Target> targets() { return kTargets; }

void run(const Target& target, std::span<const std::byte> input) {
  try {
    target.parse({input});
  } catch (const Error&) {
  }
}

}  // namespace refcnn::fuzz
