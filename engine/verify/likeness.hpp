// How like a layer's values a traced tensor is, before it is known to be that layer's.
#pragma once

#include <cmath>

#include "verify/trace.hpp"

namespace refcnn::verify {

/// A stored integer q stands for (q - zero_point) * step.
struct Scaling {
  double step = 1, zero_point = 0;
};

struct Likeness {
  /// What is left over, as a share of the values' spread. Infinite where the sizes differ.
  double misfit = HUGE_VAL;
  double correlation = 0;
  /// The tensor as real numbers, in the layer's own order.
  Array values;
  Scaling scaling;
};

Scaling fitted_scaling(const Array& stored, const Array& expected, Fitting fitting);

/// In whichever order of axes fits better. `expected` may be null.
Likeness likeness_of(Traced traced, const Array* expected, Fitting fitting);

}  // namespace refcnn::verify
