// Finding the mistakes that reproduce a port's numbers down to rounding.
#pragma once

#include "verify/trial.hpp"

namespace refcnn::verify {

struct Diagnosis {
  /// The simplest hypothesis that fits, or empty.
  Hypothesis hypothesis;
  /// What it gives.
  Outcome outcome;
  /// Others that the numbers cannot tell from it.
  std::vector<Hypothesis> rivals;
  /// Whether the work ran out before every single mistake was tried.
  bool cut_short = false;
};

struct SearchOptions {
  /// With it, the search reaches further for the same work.
  QuickRun quick;
  /// In the units of Replay::work_of(): about a minute of one core.
  double work = 1e12;
};

/// Diagnoses the failures of one trace, in the graph's order. It counts work and not time, so that
/// the answer does not depend on the machine's speed.
class Diagnoser {
 public:
  explicit Diagnoser(const SearchOptions& options)
      : quick_(options.quick), work_left_(options.work) {}

  Diagnosis diagnose(const Failure& failure);

 private:
  QuickRun quick_;
  double work_left_;
  /// A port tends to repeat itself.
  Hypothesis found_;
};

/// Sorted, and each once.
std::vector<Cause> causes_of(const Hypothesis& hypothesis);

}  // namespace refcnn::verify
