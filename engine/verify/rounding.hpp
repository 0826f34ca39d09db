// How far one op in float32, on exact inputs, may lie from its float64 result.
#pragma once

#include "graph/ops.hpp"
#include "reference/array.hpp"

namespace refcnn::verify {

struct Rounding {
  /// What no sound implementation exceeds, for each element.
  Array bound;
  /// The standard deviation of a noisy one. Empty where the op only copies and selects.
  Array deviation;
};

/// The standard deviations that count as rounding.
constexpr double kDeviations = 8;

Rounding rounding_of(const Op& op, const std::vector<const Array*>& inputs, const Array& output);

/// For a batch norm that may be folded into a sum of `count` terms, which then starts at its shift.
void add_folding(Rounding& rounding, const BatchNorm& op, int64_t count);

/// For an error of `roundoffs` units of float32's roundoff in each of these magnitudes.
Rounding rounding_in(Array magnitudes, double roundoffs);

/// The largest finite magnitude.
double largest_magnitude(std::span<const double> values);

}  // namespace refcnn::verify
