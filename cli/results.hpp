// What `run` prints: best classes, boxes, the regions of a mask, or a summary of any other output.
#pragma once

#include "refcnn/detect.hpp"
#include "refcnn/outputs.hpp"

namespace refcnn::cli {

struct Result {
  std::string input;
  std::vector<OutputSummary> outputs;
  /// Why there are no outputs.
  std::string error;
  /// Set for a model with that task.
  std::optional<std::vector<Detection>> detections;
  std::optional<std::vector<Region>> regions;
};

/// Whether a CSV table holds any of the output's values: its best classes, or its one number.
bool fits_csv(const OutputSummary& output);

std::string result_text(const Result& result);
std::string results_csv(const std::vector<Result>& results, const TaskSettings& task);
std::string results_json(const std::vector<Result>& results);

}  // namespace refcnn::cli
