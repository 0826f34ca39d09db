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

/// The traced values, to be compared with a replay. A step that was fitted to the model's values
/// says little in a wrong layer, so it is fitted again.
Array refitted(const Failure& failure, Array actual, const Array& replay);

/// The share of the error that a mistake may leave in a fixed-point layer of so many values. The
/// bounds there are so wide that staying inside them shows little.
double most_left_in_fixed_point(int64_t values);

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
