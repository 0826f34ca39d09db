// How far a port's values lie from the expected ones.
#pragma once

#include <cmath>

#include "reference/array.hpp"
#include "verify/precision.hpp"

namespace refcnn::verify {

/// 0 where both are NaN, or infinite as float32; infinite where only one is.
double error_between(double expected, double actual);

/// The same for one element. It also tells integers apart that are equal as doubles.
double error_at(const Array& expected, const Array& actual, int64_t index);

/// Over the finite values.
double rms_of(const Array& x);

/// The default stands for sizes that differ.
struct Difference {
  double max = HUGE_VAL;
  double rms = HUGE_VAL;
};

Difference difference(const Array& expected, const Array& actual);

/// The arithmetic's `bound`, widened by what the trace's file lost.
Array tolerance_of(Array bound, const Array& actual, const Storage& storage);

struct Worst {
  int64_t index = 0;
  /// The error as a multiple of the tolerance.
  double ratio = 0;
};

Worst worst_element(const Array& expected, const Array& actual, const Array& tolerance);

}  // namespace refcnn::verify
