#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "refcnn/export.h"

namespace refcnn {

/// One plane of a layer that failed, for a picture of it.
struct ErrorMaps {
  std::string caption;
  std::int64_t height = 0, width = 0;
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
  ErrorMaps maps;
  /// A row for each filter: the model's weights, and those that give the port's values. Empty
  /// unless the layer failed, and such weights were found.
  ErrorMaps weights;
};

struct Finding {
  std::string layer;
  /// A name from the catalogue of mistakes, or "unknown".
  std::string cause;
  std::string message;
  /// False where the fault may lie in any untraced layer that leads to this one.
  bool is_located = true;
};

/// A tensor of the trace whose layer or scale was not told by its name.
struct Match {
  std::string name, layer;
  /// Where it holds the integers q of a fixed-point port, they stand for (q - zero_point) * scale.
  /// Otherwise 0.
  double scale = 0;
  int zero_point = 0;
};

/// An output of the model on which the trace gives no evidence.
struct MissingOutput {
  /// The layer that computes it.
  std::string layer;
  std::string reason;
};

/// What verifying a trace found.
struct Report {
  /// The layers that were compared, in the graph's order.
  std::vector<LayerResult> layers;
  /// One for each faulty layer and cause, in the graph's order.
  std::vector<Finding> findings;
  /// refcnn's own fast back end on the same input, for each output.
  std::vector<LayerResult> fast_path;
  /// What was assumed or ignored in reading the trace, one sentence each.
  std::vector<std::string> notes;
  std::vector<MissingOutput> missing;
  /// The last layer whose values showed that the port is right so far, or empty.
  std::string last_confirmed;
  /// The traced layers that were taken on trust, because what they are computed from is unknown.
  std::vector<std::string> trusted;
  std::vector<Match> matches;
  /// Such as "16-bit fixed point"; empty for a port in the model's own types.
  std::string format;
  /// Whether the caller accepts missing outputs.
  bool partial = false;

  /// Whether every output of the model was compared.
  bool complete() const { return missing.empty(); }
  /// Whether the port has earned a pass.
  bool ok() const { return findings.empty() && (complete() || partial); }
};

/// The verdict and the findings, fit for a terminal. The notes are left to the caller.
REFCNN_API std::string report_text(const Report& report);
REFCNN_API std::string report_json(const Report& report);
/// One page that needs no other file and runs no script.
REFCNN_API std::string report_html(const Report& report);

}  // namespace refcnn
