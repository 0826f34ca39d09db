// Making sense of a model's outputs: best classes, their names, and pictures.
#pragma once

#include "refcnn/model.hpp"

namespace refcnn {

/// Class names for ModelOptions::labels, from a file with one on each line, a JSON list, or a JSON
/// object from index to name. The word "imagenet" stands for ImageNet's 1,000 classes.
REFCNN_API std::vector<std::string> load_labels(const std::filesystem::path& path);

struct Guess {
  std::int64_t index = 0;
  /// Empty where the model has no names for these classes.
  std::string label;
  /// The model's own output, as a real number.
  double score = 0;
  /// The softmax of the scores, unless the model has already made probabilities of them.
  double probability = 0;
};

struct OutputSummary {
  std::string name;
  Shape shape;
  /// All are NaN where an element is.
  double min = 0, max = 0, mean = 0;
  /// The best classes of each sample, where the output has one score for each class.
  std::vector<std::vector<Guess>> top;
};

struct SummaryOptions {
  /// How many classes to give for each sample.
  int top = 5;
};

/// `outputs` is what Model::run() gave. Throws where the model's labels fit none of them.
REFCNN_API std::vector<OutputSummary> summarize(const Model& model,
                                                const std::vector<Tensor>& outputs,
                                                const SummaryOptions& options = {});

struct OutputPicture {
  Image image;
  std::vector<std::string> notes;
};

/// The model's first output, which must be one gray or colour picture. Values from 0 to 1 become 0
/// to 255; those of an integer output, or of a model that takes 8-bit values, stay as they are.
REFCNN_API OutputPicture output_picture(const Model& model, const Tensor& output);

}  // namespace refcnn
