// Samples with their true classes, from any of the forms in which people keep them.
#pragma once

#include "refcnn/evaluate.hpp"

namespace refcnn::evaluation {

/// What one run of a model is given.
struct Example {
  /// Empty for a part of a tensor, which `index` then numbers.
  std::filesystem::path file;
  std::size_t index = 0;
  /// One for each sample, of which a model with a fixed batch size takes several.
  std::vector<std::int64_t> truths;
};

using VisitExample = std::function<void(Example)>;

struct LabelledSet {
  std::size_t size = 0;
  /// Finds the examples anew, so that no list of them is kept.
  std::function<void(const VisitExample&)> for_each;
  /// The data's own names for the first classes, where those are not the model's labels.
  std::vector<std::string> class_names;
  std::vector<Error> failures;
  std::vector<std::string> notes;
};

/// The classes that a model tells apart.
struct Classes {
  std::int64_t count = 0;
  /// One for each, or none.
  std::vector<std::string> labels;

  /// Throws where several classes have this label.
  std::optional<std::int64_t> named(const std::string& name) const;
};

LabelledSet subfolder_set(const std::filesystem::path& folder, const Classes& classes);
LabelledSet table_set(const std::filesystem::path& folder, const std::filesystem::path& table,
                      const Classes& classes);
/// For `runs` runs of `batch` samples each. `truth` holds classes, or a one-hot row for each.
LabelledSet tensor_set(const Tensor& truth, std::size_t runs, std::size_t batch,
                       const Classes& classes);

/// Such as "0 is 'ant', 1 is 'bee' and 5 more".
std::string numbering_text(const std::vector<std::string>& names);

}  // namespace refcnn::evaluation
