#include "loaders/save.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/bare.hpp"
#include "loaders/npy.hpp"
#include "loaders/pickle/torch.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/text/text.hpp"

namespace refcnn {
namespace {

struct Writer {
  std::string_view name;
  std::string_view extensions[2];
  void (*write)(FileWriter&, const Checkpoint&);
};

constexpr Writer kWriters[] = {
    {"npy", {".npy"}, write_npy},
    {"npz", {".npz"}, write_npz},
    {"safetensors", {".safetensors"}, write_safetensors},
    {"pytorch", {".pth", ".pt"}, write_torch_zip},
    {"raw", {".bin", ".raw"}, write_raw},
    {"tensor-map", {}, write_tensor_map},
    {"text", {".txt", ".json"}, write_text},
    {"c-header", {".h", ".hpp"}, write_c_header},
};

const Writer& writer_for(const std::filesystem::path& path, const SaveOptions& options) {
  const bool by_name = !options.format.empty();
  const std::string wanted = by_name ? options.format : extension_of(path);
  std::vector<std::string> choices;
  for (const Writer& writer : kWriters) {
    for (const std::string_view choice :
         by_name ? std::span(&writer.name, 1)
                 : std::span<const std::string_view>(writer.extensions)) {
      if (choice.empty()) continue;
      if (choice == wanted) return writer;
      choices.emplace_back(choice);
    }
  }
  throw Error(
      fmt::format("the {} '{}' cannot be written: choose from {}", by_name ? "format" : "extension",
                  wanted, listed(choices, choices.size())),
      path_text(path));
}

}  // namespace

std::string_view output_format(const std::filesystem::path& path, const SaveOptions& options) {
  return writer_for(path, options).name;
}

void write_checkpoint(FileWriter& file, const Checkpoint& checkpoint, const SaveOptions& options) {
  in_file(path_text(file.path()),
          [&] { writer_for(file.path(), options).write(file, checkpoint); });
}

void save_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint,
                     const SaveOptions& options) {
  output_format(path, options);
  FileWriter file(path);
  write_checkpoint(file, checkpoint, options);
  file.commit();
}

}  // namespace refcnn
