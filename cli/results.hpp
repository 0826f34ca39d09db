// What `run` prints: the best classes of a classifier, or a summary of any other output.
#pragma once

#include "refcnn/outputs.hpp"

namespace refcnn::cli {

struct Result {
  std::string input;
  std::vector<OutputSummary> outputs;
  /// Why there are no outputs.
  std::string error;
};

/// Whether a CSV table holds any of the output's values: its best classes, or its one number.
bool fits_csv(const OutputSummary& output);

std::string result_text(const Result& result);
std::string results_csv(const std::vector<Result>& results);
std::string results_json(const std::vector<Result>& results);

}  // namespace refcnn::cli
