// Trying one hypothesis against a port's numbers, and fitting its constants.
#pragma once

#include "verify/compare.hpp"
#include "verify/estimate.hpp"
#include "verify/trace.hpp"

namespace refcnn::verify {

/// A segment whose last layer is not what the model gives.
struct Failure {
  const Replay& replay;
  const Segment& segment;
  const Traced& traced;
  const Outcome& plain;
};

struct Trial {
  /// With its constants fitted.
  Hypothesis hypothesis;
  /// What it leaves unexplained.
  Difference residual;
  double work = 0;
};

/// On the reference, unless `quick` is given.
Trial try_hypothesis(const Failure& failure, const Hypothesis& hypothesis,
                     const QuickRun& quick = {});

}  // namespace refcnn::verify
