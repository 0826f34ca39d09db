// What verifying a trace found, and its three renderings.
#pragma once

#include <string>
#include <vector>

#include "core/shape.hpp"

namespace refcnn::verify {

/// One plane of a layer that failed, for a picture of it.
struct Maps {
  std::string caption;
  int64_t height = 0, width = 0;
  std::vector<double> expected, actual;
};

struct LayerResult {
  std::string name;
  bool ok = true;
  /// Infinite where the sizes, or the places of NaN, differ.
  double max_abs_error = 0;
  /// The largest ratio of an element's error to its rounding bound; over 1 fails.
  double error_over_bound = 0;
  /// Empty unless the layer failed.
  Maps maps;
};

struct Finding {
  std::string layer;
  /// A name from the catalogue of mistakes, or "unknown".
  std::string cause;
  std::string message;
};

struct Report {
  /// The layers that were compared, in the graph's order.
  std::vector<LayerResult> layers;
  /// One for each faulty layer and cause, in the graph's order.
  std::vector<Finding> findings;
  /// refcnn's own fast back end on the same input, for each output.
  std::vector<LayerResult> fast_path;
  /// What was assumed or ignored in reading the trace, one sentence each.
  std::vector<std::string> notes;

  bool ok() const { return findings.empty(); }
};

/// The verdict and the findings, fit for a terminal. The notes are left to the caller.
std::string report_text(const Report& report);
std::string report_json(const Report& report);
/// One page that needs no other file and runs no script.
std::string report_html(const Report& report);

}  // namespace refcnn::verify
