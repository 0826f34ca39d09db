// Telling fixed-point numbers from others by their values alone.
#pragma once

#include <optional>

#include "verify/precision.hpp"

namespace refcnn::verify {

/// The step of which all the values are whole multiples, where that cannot be chance and 16 bits
/// hold them.
std::optional<double> grid_step(const Tensor& tensor);

/// The same for the scores that a softmax, or a log-softmax, made this one row of.
std::optional<double> scores_step(const Tensor& tensor, bool logarithms);

/// How many steps the values span, with 0 among them.
double levels_of(const std::vector<double>& values, double step);

}  // namespace refcnn::verify
