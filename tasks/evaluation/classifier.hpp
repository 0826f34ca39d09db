// A model that gives the examples of a labelled set their scores.
#pragma once

#include <mutex>

#include "tasks/calibration_set.hpp"
#include "tasks/evaluation/labelled_set.hpp"
#include "tasks/score_kind.hpp"

namespace refcnn::evaluation {

/// What a model made of one sample.
struct Answer {
  std::int64_t guess = 0;
  /// How many classes it put before the true one.
  std::int64_t rank = 0;
  double truth_probability = 0, guess_probability = 0;
};

/// Any number of threads may use it, and each run takes only its caller's.
class Classifier {
 public:
  /// `tensors` is empty where each example is a file. It must outlive the classifier.
  Classifier(const Model& model, const std::vector<CalibrationData>& tensors);

  const Model& model() const { return model_; }
  const Classes& classes() const { return classes_; }
  /// Null where each example is a file.
  const CalibrationSet* tensors() const { return tensors_ ? &*tensors_ : nullptr; }

  std::vector<InputData> read(const Example& example, std::vector<std::string>* notes = nullptr);
  /// One for each of the example's samples.
  std::vector<Answer> answers(const std::vector<InputData>& inputs, const Example& example) const;

 private:
  Model model_;
  Classes classes_;
  std::size_t output_ = 0;
  TensorInfo output_info_;
  ScoreKind kind_ = ScoreKind::kLogits;
  /// Whether the output is one score, that of class 1 against class 0.
  bool is_binary_ = false;
  std::mutex tensors_mutex_;
  std::optional<CalibrationSet> tensors_;
};

}  // namespace refcnn::evaluation
