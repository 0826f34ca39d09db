// A value together with what rounding may have made of it.
//
// A worst-case bound grows with every layer until it says nothing. So each value travels with a
// few copies into which every layer adds seeded noise of the size of its own rounding.
//
// A layer that jumps, such as a comparison, turns a little noise into a large error in a few
// elements. Counted as noise, those would widen the bound of the whole layer, so they travel in
// copies of their own, and widen only the bounds of the elements that they reach.
#pragma once

#include "reference/array.hpp"

namespace refcnn::verify {

constexpr size_t kCopies = 4;
/// Each noisy copy is pushed to both ends of what counts as rounding.
constexpr size_t kFlippedCopies = 2 * kCopies;

struct NoisyValue {
  Array value;
  /// kCopies of them, or none where the value is exact.
  std::vector<Array> noisy;
  /// kFlippedCopies of them, in which decisions that were too close to call went the other way; or
  /// none where there was no such decision.
  std::vector<Array> flipped;

  const Array& copy(size_t index) const { return noisy.empty() ? value : noisy[index]; }
  const Array& flipped_copy(size_t index) const { return flipped.empty() ? value : flipped[index]; }
  /// The flipped copy, with the noise at the edge of what counts as rounding.
  Array extreme_copy(size_t index) const;
};

/// Adds noise of this standard deviation to each copy.
void add_noise(NoisyValue& uncertain, const Array& deviation, std::uint64_t seed);

/// Widens `bound` by what the spread of the copies allows.
void add_spread(Array& bound, const NoisyValue& uncertain);

}  // namespace refcnn::verify
