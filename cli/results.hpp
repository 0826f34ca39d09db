// What `run` prints: the best classes of a classifier, or a summary of any other output.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn::cli {

struct Guess {
  int64_t index;
  std::string label;
  /// The model's own output.
  double score;
  double probability;
};

struct OutputSummary {
  std::string name;
  Shape shape;
  double min, max, mean;
  /// For each sample, where the output is one score for each class.
  std::vector<std::vector<Guess>> top;
};

struct Result {
  std::string input;
  std::vector<OutputSummary> outputs;
  /// Why there are no outputs.
  std::string error;
};

/// One name to a line, or a JSON list of them.
std::vector<std::string> read_labels(const std::string& path);

/// Throws where there are labels, and they fit none of the outputs.
Result summarize(const std::string& input, const Graph& graph, const std::vector<Tensor>& outputs,
                 const std::vector<std::string>& labels, int top);

std::string result_text(const Result& result);
std::string results_csv(const std::vector<Result>& results);
std::string results_json(const std::vector<Result>& results);

}  // namespace refcnn::cli
