// Finding and reading what a model is run on.
#pragma once

#include <variant>

#include "refcnn/model.hpp"

namespace refcnn {

/// What a user gives for one input of a model.
using InputData = std::variant<Tensor, Image>;

/// Reads one run's inputs: a picture or a tensor file for each input in order, or one tensor file
/// that holds them all by name. A .bin may hold bare numbers. A table is transposed where only that
/// fits, which `notes` is told.
REFCNN_API std::vector<InputData> load_inputs(const Model& model,
                                              const std::vector<std::filesystem::path>& files,
                                              std::vector<std::string>* notes = nullptr);

/// The tensors for Model::run(). A picture is prepared. A tensor may lack its batch axis, or be
/// flat.
REFCNN_API std::vector<Tensor> fit_inputs(const Model& model, const std::vector<InputData>& inputs);

struct FoundPictures {
  /// In name order. A file that is named like a picture is here even if it is none.
  std::vector<std::filesystem::path> files;
  /// One for each folder that could not be listed.
  std::vector<Error> failures;
  /// How many other files there are.
  std::int64_t skipped = 0;
};

/// The pictures in a folder and under it. Links are followed, each folder is entered once, and
/// names that start with a dot are passed over.
REFCNN_API FoundPictures find_pictures(const std::filesystem::path& folder);

/// The same, but where there are no pictures it gives the files that are named like tensor files.
REFCNN_API FoundPictures find_inputs(const std::filesystem::path& folder);

}  // namespace refcnn
