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

/// Diagnoses the failures of one trace, in the graph's order. It counts work and not time, so that
/// every machine gives the same answer.
class Diagnoser {
 public:
  Diagnosis diagnose(const Failure& failure);

 private:
  /// In the units of Replay::work_of(): about a minute of one core.
  double work_left_ = 1e12;
  /// A port tends to repeat itself.
  Hypothesis found_;
};

/// Sorted, and each once.
std::vector<std::string> causes_of(const Hypothesis& hypothesis);

}  // namespace refcnn::verify
