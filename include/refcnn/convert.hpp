// Looking into a file, and writing it in another form.
#pragma once

#include "refcnn/model.hpp"

namespace refcnn {

struct Inspection {
  /// Every tensor of the file, its metadata and the name of its format.
  Checkpoint checkpoint;
  /// Empty where the file is no model, or its input sizes are open.
  std::vector<LayerInfo> layers;
  std::vector<std::string> notes;
};

/// The file need not be a model.
REFCNN_API Inspection inspect_file(const std::filesystem::path& path,
                                   const ModelOptions& options = {});

struct ConvertOptions {
  /// A floating-point type to cast the tensors to. A value that would overflow is an error.
  std::optional<DType> dtype;
  /// As SaveOptions::format. This and the next two write tensors alone, with no graph.
  std::string format;
  std::optional<KernelOrder> kernel_order;
  /// Keeps the tensors whose names match one of these. `*` is any text and `?` is one character.
  std::vector<std::string> only;
  /// Folds each batch norm into the layer before it, under that layer's keys.
  bool fold = false;
};

/// What a call wrote. Its files are replaced together, and never one that the call itself read.
struct Written {
  std::vector<std::filesystem::path> files;
  /// What was left out or changed on the way. Show these to the user.
  std::vector<std::string> notes;
  /// Whether the files hold a model that takes every input that the original takes.
  bool whole_model = false;
  /// For a file of bare numbers, which cannot say what it holds: how to read it back.
  LoadOptions load;
};

/// Writes a file's tensors in the format that `output` or the options name. A model that goes to
/// .safetensors or .json is written as by save_model().
REFCNN_API Written convert_file(const std::filesystem::path& path,
                                const std::filesystem::path& output,
                                const ConvertOptions& options = {},
                                const ModelOptions& model_options = {});

/// Writes a model so that it runs alone: one .safetensors file, or a .json description with its
/// weights beside it. Only the tensors that its graph uses are kept. `dtype` casts the weights.
REFCNN_API Written save_model(const Model& model, const std::filesystem::path& output,
                              std::optional<DType> dtype = {});

struct CSourceOptions {
  /// Starts the names of the files, the function and the macros.
  std::string name = "net";
  /// Float32 or float64.
  DType dtype = DType::kFloat32;
  /// Also writes a program that checks a known answer.
  bool self_test = false;
};

struct CSource {
  std::vector<std::filesystem::path> files;
  std::int64_t constant_bytes = 0;
  std::int64_t workspace_bytes = 0;
  /// An estimate for a 32-bit processor and an optimizing compiler.
  std::int64_t stack_bytes = 0;
  /// The layer during which the workspace is fullest, or "first to last" for layers in a band.
  std::string peak_layer;
};

/// Writes the model, at its usual input size, as C99 that needs only libm. Makes the folder.
REFCNN_API CSource write_c_source(const Model& model, const std::filesystem::path& folder,
                                  const CSourceOptions& options = {});

}  // namespace refcnn
