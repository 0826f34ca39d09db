// A value together with what rounding may have made of it.
//
// A worst-case bound grows with every layer until it says nothing. So each value travels with a
// few copies into which every layer adds seeded noise of the size of its own rounding.
#pragma once

#include "reference/array.hpp"

namespace refcnn::verify {

constexpr size_t kCopies = 4;

struct Signal {
  Array value;
  /// kCopies of them, or none where the value is exact.
  std::vector<Array> noisy;

  const Array& copy(size_t index) const { return noisy.empty() ? value : noisy[index]; }
};

/// Adds noise of this standard deviation to each copy.
void add_noise(Signal& signal, const Array& deviation, std::uint64_t seed);

/// Widens `bound` by what the spread of the copies allows.
void add_spread(Array& bound, const Signal& signal);

}  // namespace refcnn::verify
