// Recognises a file's format by its content, and hands it to that format's reader.
#include "loaders/load.hpp"

#include <algorithm>
#include <functional>

#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/bare.hpp"
#include "loaders/cursor.hpp"
#include "loaders/flax.hpp"
#include "loaders/hdf5/hdf5.hpp"
#include "loaders/keras.hpp"
#include "loaders/npy.hpp"
#include "loaders/onnx.hpp"
#include "loaders/pickle/torch.hpp"
#include "loaders/pt2.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/text/text.hpp"
#include "loaders/tflite.hpp"
#include "loaders/torch7.hpp"
#include "loaders/wrong_files.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

template <class Source>
struct Format {
  std::string_view name;
  bool (*matches)(const Source&);
  void (*read)(const Source&, Reading&);
};

/// For a reader whose tensors point straight into `content`: has them read when they are first
/// used, like those of other formats, so that a change to the file is noticed.
void defer_tensors(const Bytes& content, Checkpoint& checkpoint) {
  Checkpoint deferred;
  deferred.format = checkpoint.format;
  deferred.metadata = std::move(checkpoint.metadata);
  const std::less<> before;
  for (const auto& [name, tensor] : checkpoint) {
    const std::span<const std::byte> bytes = tensor.bytes();
    const bool in_content = !before(bytes.data(), content.view.data()) &&
                            before(bytes.data(), content.view.data() + content.view.size());
    deferred.add(name, in_content
                           ? stored_tensor(tensor.dtype(), tensor.shape(), {bytes, content.owner})
                           : tensor);
  }
  checkpoint = std::move(deferred);
}

template <void (*kRead)(const Bytes&, Reading&)>
void read_deferred(const Bytes& content, Reading& reading) {
  kRead(content, reading);
  defer_tensors(content, reading.result);
}

// The first match wins, so formats with a signature come before those without.
constexpr Format<Bytes> kFormats[] = {
    {"npy", is_npy, read_npy},
    {"tflite", is_tflite, read_tflite},
    {"hdf5", is_hdf5,
     [](const Bytes& content, Reading& reading) { read_keras_hdf5(content, reading); }},
    {"safetensors", is_safetensors, read_safetensors},
    {"pytorch-legacy", is_legacy_torch, read_legacy_torch},
    {"pickle", is_pickle, read_pickle},
    {"torch7", is_torch7, read_torch7},
    {"flax", is_flax, read_flax},
    {"onnx", is_onnx, read_deferred<read_onnx>},
    {"onnx-tensor", is_onnx_tensor, read_deferred<read_onnx_tensor>},
    {"text", is_text, read_text},
};

constexpr Format<Zip> kZipFormats[] = {
    {"pt2", is_pt2, read_pt2},
    {"pytorch", is_torch_zip, read_torch_zip},
    {"keras", is_keras_zip, [](const Zip& zip, Reading& reading) { read_keras_zip(zip, reading); }},
    {"npz", is_npz, read_npz},
};

constexpr const char* kFilesInFolder[] = {"model.safetensors", "model.safetensors.index.json",
                                          "pytorch_model.bin", "pytorch_model.bin.index.json",
                                          "flax_model.msgpack"};

template <class Source, size_t kCount>
bool read_first_match(const Format<Source> (&formats)[kCount], const Source& source,
                      Reading& reading) {
  for (const Format<Source>& format : formats) {
    if (!format.matches(source)) continue;
    reading.result.format = format.name;
    format.read(source, reading);
    return true;
  }
  return false;
}

void read_content(Bytes content, Reading& reading) {
  constexpr int kMostWrappers = 3;  // An archive can be made to hold itself.
  for (int wrappers = 0; wrappers <= kMostWrappers; ++wrappers) {
    if (is_gzip(content)) {
      content = gunzip(content, reading);
    } else if (is_zip(content)) {
      const Zip zip(content, reading);
      if (read_first_match(kZipFormats, zip, reading)) return;
      if (zip.names().size() != 1) {
        fail("this zip archive is not a checkpoint: it holds {}", listed(zip.names(), 4));
      }
      content = zip.read(zip.names().front());
    } else {
      refuse_failed_download(content);
      if (!read_first_match(kFormats, content, reading)) fail_on_unknown_format(content);
      return;
    }
  }
  fail("archives are nested more than {} deep", kMostWrappers);
}

Checkpoint read_shard(const std::string& name, Reading& index) {
  const fs::path file = path_from_text(name);
  if (index.path().empty())
    fail("an index of shards must be read from its folder, not from memory");
  if (file != file.filename()) fail("the shard '{}' is not in the folder of its index", name);
  const fs::path path = index.path().parent_path() / file;
  if (std::error_code error; !fs::is_regular_file(path, error))
    fail("the shard '{}' is missing", name);
  const Bytes content = read_file(path);
  index.include(content.view.size());
  Reading reading(content.view.size(), index.limits(), path);
  in_file(path_text(path), [&] { read_content(content, reading); });
  return std::move(reading.result);
}

void read_shards(const Bytes& index, Reading& reading) {
  std::map<std::string, Checkpoint> shards;
  for (const auto& [name, file] : read_shard_index(index, reading)) {
    if (!shards.contains(file)) shards.emplace(file, read_shard(file, reading));
    const Checkpoint& shard = shards.at(file);
    const Tensor* tensor = shard.find(name);
    if (tensor == nullptr) fail("the shard '{}' lacks the tensor '{}'", file, name);
    reading.add(name, *tensor);
  }
  for (auto& [file, shard] : shards) {
    reading.result.format = shard.format;
    reading.result.metadata.merge(shard.metadata);
  }
}

void read_as_told(const Bytes& content, const LoadOptions& options, Reading& reading) {
  refuse_failed_download(content);
  if (is_npy(content) || is_zip(content) || is_legacy_torch(content) || is_hdf5(content) ||
      is_tflite(content)) {
    fail("this file has a header of its own: read it without {}, {} or {}", option::kRaw,
         option::kLayout, option::kFormat);
  }
  if (options.format.empty()) {
    if (!options.raw) fail("a layout needs the type of the numbers ({} float32)", option::kRaw);
    reading.result.format = "raw";
    return read_raw(content, *options.raw, options.layout, reading);
  }
  if (options.format != "tensor-map") {
    fail("the only format to name is tensor-map, not '{}': the others are recognised",
         options.format);
  }
  if (options.raw || !options.layout.empty())
    fail("a tensor map takes no {} or {}", option::kRaw, option::kLayout);
  reading.result.format = options.format;
  read_tensor_map(content, reading);
}

}  // namespace

LoadedFile load_file(const Bytes& content, const fs::path& path, const LoadOptions& options) {
  Reading reading(content.view.size(), options.limits, path);
  if (options.raw || !options.layout.empty() || !options.format.empty()) {
    read_as_told(content, options, reading);
    defer_tensors(content, reading.result);
  } else if (is_shard_index(content)) {
    read_shards(content, reading);
  } else {
    read_content(content, reading);
  }
  return {std::move(reading.result), std::move(reading.network)};
}

fs::path weights_file(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  for (const char* name : kFilesInFolder) {
    if (fs::exists(path / name, error)) return path / name;
  }
  throw Error(
      "the folder holds none of " + listed({std::begin(kFilesInFolder), std::end(kFilesInFolder)}),
      path_text(path));
}

Checkpoint load_checkpoint(const fs::path& path, const LoadOptions& options) {
  const fs::path file = weights_file(path);
  return in_file(path_text(file),
                 [&] { return load_file(read_file(file), file, options).checkpoint; });
}

Checkpoint load_checkpoint(const Bytes& content, const LoadOptions& options) {
  return load_file(content, {}, options).checkpoint;
}

}  // namespace refcnn
