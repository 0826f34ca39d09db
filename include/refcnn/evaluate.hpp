// Measuring a classifier's accuracy on labelled data.
#pragma once

#include <functional>
#include <variant>

#include "refcnn/model.hpp"

namespace refcnn {

struct LabelledData {
  /// A folder, a tensor file, or a tensor with the samples along its first axis.
  std::variant<std::filesystem::path, Tensor> samples;
  /// For a folder, a CSV table of file and class; or an empty path, where each class is a
  /// subfolder. For tensors, a tensor of classes or its file.
  std::variant<std::filesystem::path, Tensor> truth;
};

struct EvaluateOptions {
  /// A second model to run on the same samples, such as the original of a quantized one.
  std::optional<Model> against;
  /// How many of the worst mistakes to keep.
  std::size_t mistakes = 24;
  /// Called on the caller's thread. An exception from it ends the work.
  std::function<void(std::size_t done, std::size_t total)> progress;
};

/// How often samples of one class were given a class, which may be their own.
struct Confusion {
  std::int64_t truth = 0, guess = 0, count = 0;
};

struct Misclassified {
  /// The file, or "sample 7" of a tensor.
  std::string input;
  std::int64_t truth = 0, guess = 0;
  double truth_probability = 0, guess_probability = 0;
  /// A small copy. It has no pixels where the sample is no picture.
  Image picture;
};

struct Comparison {
  double top1 = 0, top5 = 0;
  /// The share of samples that both models give the same class.
  double agreement = 0;
};

struct Evaluation {
  /// Those that were scored, without the failures.
  std::int64_t samples = 0;
  /// From 0 to 1.
  double top1 = 0, top5 = 0;
  /// One for each class: the model's own, or else the data's name for it, or else its number.
  std::vector<std::string> labels;
  /// The cells of the matrix that are not 0, row by row.
  std::vector<Confusion> confusion;
  std::optional<Comparison> against;
  /// First comes the one whose true class the model thought least likely.
  std::vector<Misclassified> mistakes;
  /// The samples that could not be read or run, each as the error's file().
  std::vector<Error> failures;
  /// Show these to the user.
  std::vector<std::string> notes;
};

/// Each of the model's threads takes whole samples. Memory does not grow with their number, and the
/// result does not depend on the threads.
REFCNN_API Evaluation evaluate(const Model& model, const LabelledData& data,
                               const EvaluateOptions& options = {});

/// What `refcnn eval` prints, prints with --json, and writes with --report.
REFCNN_API std::string evaluation_text(const Evaluation& evaluation);
REFCNN_API std::string evaluation_json(const Evaluation& evaluation);
REFCNN_API std::string evaluation_html(const Evaluation& evaluation);

}  // namespace refcnn
