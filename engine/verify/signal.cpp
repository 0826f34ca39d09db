#include "verify/signal.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

/// Uniform with a variance of 1, and the same on every platform: SplitMix64.
double draw(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return double(static_cast<int64_t>(bits)) * 0x1p-63 * std::numbers::sqrt3;
}

AxisView by_channel(const Array& x) {
  return x.shape.size() > 1 ? AxisView(x.shape, 1) : AxisView({x.size()}, 0);
}

}  // namespace

void add_noise(Signal& signal, const Array& deviation, std::uint64_t seed) {
  if (signal.noisy.empty()) signal.noisy.assign(kCopies, signal.value);
  const int64_t plane = by_channel(deviation).inner;
  std::uint64_t state = seed;
  for (Array& copy : signal.noisy) {
    for (int64_t first = 0; first < copy.size(); first += plane) {
      // Rounded weights and flat regions err alike all over a channel, which pooling keeps.
      const double shared = 0.5 * draw(state);
      for (int64_t i = first; i < first + plane; ++i) {
        if (std::isfinite(deviation[i])) copy[i] += deviation[i] * (shared + draw(state));
      }
    }
  }
}

void add_spread(Array& bound, const Signal& signal) {
  if (signal.noisy.empty()) return;
  Array variance(bound.shape);
  for (const Array& copy : signal.noisy) {
    for (int64_t i = 0; i < copy.size(); ++i) {
      const double error = copy[i] - signal.value[i];
      if (std::isfinite(error)) variance[i] += error * error / kCopies;
    }
  }
  // A few copies can agree by luck, or behind a ReLU, so no element counts as quieter than its
  // channel, its place or the whole layer.
  const AxisView view = by_channel(bound);
  for (int64_t sample = 0; sample < view.outer; ++sample) {
    std::vector<double> channels(view.size);
    std::vector<double> places(view.inner);
    double whole = 0;
    for (int64_t c = 0; c < view.size; ++c) {
      for (int64_t p = 0; p < view.inner; ++p) {
        channels[c] += variance[view.at(sample, c, p)] / double(view.inner);
        places[p] += variance[view.at(sample, c, p)] / double(view.size);
      }
      whole += channels[c] / double(view.size);
    }
    if (whole == 0) continue;
    for (int64_t c = 0; c < view.size; ++c) {
      for (int64_t p = 0; p < view.inner; ++p) {
        const int64_t i = view.at(sample, c, p);
        const double usual = std::max(channels[c], whole) * std::max(places[p] / whole, 1.0);
        bound[i] += kDeviations * std::sqrt(std::max(variance[i], usual));
      }
    }
  }
}

}  // namespace refcnn::verify
