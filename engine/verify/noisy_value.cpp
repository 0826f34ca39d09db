#include "verify/noisy_value.hpp"

#include <algorithm>
#include <cmath>

#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

/// 1 or -1, so that no draw is small by luck. SplitMix64 is the same on every platform.
double draw(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return double(bits >> 63) * 2 - 1;
}

/// Leaves out the zeros: what a ReLU silenced says nothing about the noise of the rest.
struct Mean {
  double sum = 0, count = 0;

  void add(double value) { sum += value, count += value > 0 ? 1 : 0; }
  double value() const { return sum / std::max(count, 1.0); }
};

AxisView by_channel(const Array& x) {
  return x.shape.size() > 1 ? AxisView(x.shape, 1) : AxisView({x.size()}, 0);
}

void add_flips(Array& bound, const NoisyValue& uncertain) {
  // The port may combine the flips in a way that no copy has.
  const double margin = uncertain.value.element.is_real() ? 2 : 1;
  for (int64_t i = 0; !uncertain.flipped.empty() && i < bound.size(); ++i) {
    double furthest = 0;
    for (const Array& copy : uncertain.flipped) {
      furthest = std::max(furthest, std::abs(copy[i] - uncertain.value[i]));
    }
    bound[i] += margin * furthest;
  }
}

}  // namespace

Array NoisyValue::extreme_copy(size_t index) const {
  Array extreme = flipped_copy(index);
  const Array& noise = copy(index / 2);
  const double factor = index % 2 == 0 ? kDeviations : -kDeviations;
  for (int64_t i = 0; i < extreme.size(); ++i) {
    if (const double error = noise[i] - value[i]; std::isfinite(error))
      extreme[i] += factor * error;
  }
  return extreme;
}

void add_noise(NoisyValue& uncertain, const Array& deviation, std::uint64_t seed) {
  if (uncertain.noisy.empty()) uncertain.noisy.assign(kCopies, uncertain.value);
  const int64_t plane = by_channel(deviation).inner;
  std::uint64_t state = seed;
  for (Array& copy : uncertain.noisy) {
    for (int64_t first = 0; first < copy.size(); first += plane) {
      // Rounded weights and flat regions err alike all over a channel, which pooling keeps.
      const double shared = 0.5 * draw(state);
      for (int64_t i = first; i < first + plane; ++i) {
        if (std::isfinite(deviation[i])) copy[i] += deviation[i] * (shared + draw(state));
      }
    }
  }
}

void add_spread(Array& bound, const NoisyValue& uncertain) {
  add_flips(bound, uncertain);
  if (uncertain.noisy.empty()) return;
  Array variance(bound.shape);
  for (const Array& copy : uncertain.noisy) {
    for (int64_t i = 0; i < copy.size(); ++i) {
      const double error = copy[i] - uncertain.value[i];
      if (std::isfinite(error)) variance[i] += error * error / kCopies;
    }
  }
  // A few copies can agree by luck, or behind a ReLU, so no element counts as quieter than its
  // channel, its place or the whole layer.
  const AxisView view = by_channel(bound);
  for (int64_t sample = 0; sample < view.outer; ++sample) {
    std::vector<Mean> channels(view.size);
    std::vector<Mean> places(view.inner);
    Mean all;
    for (int64_t c = 0; c < view.size; ++c) {
      for (int64_t p = 0; p < view.inner; ++p) {
        for (Mean* mean : {&channels[c], &places[p], &all})
          mean->add(variance[view.at(sample, c, p)]);
      }
    }
    const double whole = all.value();
    if (whole == 0) continue;
    for (int64_t c = 0; c < view.size; ++c) {
      for (int64_t p = 0; p < view.inner; ++p) {
        const int64_t i = view.at(sample, c, p);
        const double usual =
            std::max(channels[c].value(), whole) * std::max(places[p].value() / whole, 1.0);
        bound[i] += kDeviations * std::sqrt(std::max(variance[i], usual));
      }
    }
  }
}

}  // namespace refcnn::verify
