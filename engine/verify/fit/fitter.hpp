// Diagnosis without a list: measuring what a faulty layer computed, and looking that up.
#pragma once

#include "refcnn/report.hpp"
#include "verify/trial.hpp"

namespace refcnn::verify {

struct FittedMistake {
  NodeId layer;
  Cause cause;
  std::string message;
};

/// The first explanation whose replay leaves only rounding, in a segment short enough to work back
/// through. A `general` one reports fitted numbers that could not be looked up.
std::optional<FittedMistake> fit_mistake(const Failure& failure, const Trace& trace, bool general);

/// The first filters of a faulty layer as the port seems to have them, where any weights give its
/// values.
ErrorMaps fitted_filters(const Failure& failure, const Trace& trace);

}  // namespace refcnn::verify
