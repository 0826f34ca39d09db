#include "verify/likeness.hpp"

#include <algorithm>

#include "verify/compare.hpp"

namespace refcnn::verify {
namespace {

struct Moments {
  double count = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0;

  void add(double a, double b) { ++count, x += a, y += b, xx += a * a, yy += b * b, xy += a * b; }
  double variance_x() const { return xx / count - x * x / count / count; }
  double variance_y() const { return yy / count - y * y / count / count; }
  double correlation() const {
    const double value =
        (xy / count - x * y / count / count) / std::sqrt(variance_x() * variance_y());
    return std::isfinite(value) ? value : 0;
  }
  /// Of y - step * (x - zero_point).
  double squares_left(const Scaling& by) const {
    const double squares = xx - 2 * by.zero_point * x + count * by.zero_point * by.zero_point;
    return yy - 2 * by.step * (xy - by.zero_point * y) + by.step * by.step * squares;
  }
};

Likeness in_one_order(Array values, const Array& expected, Fitting fitting) {
  Likeness likeness;
  if (fitting != Fitting::kNone) likeness.scaling = fitted_scaling(values, expected, fitting);
  Moments moments;
  for (int64_t i = 0; i < values.size(); ++i) {
    if (fitting != Fitting::kNone)
      values[i] = (values[i] - likeness.scaling.zero_point) * likeness.scaling.step;
    moments.add(values[i], expected[i]);
  }
  const double error = difference(expected, values).rms;
  // A layer of one value, or of equal ones, has no spread.
  const double spread =
      std::max(std::sqrt(std::max(moments.variance_y(), 0.0)), 0.01 * rms_of(expected));
  likeness.misfit = error == 0 ? 0 : error / spread < 1e30 ? error / spread : 1e30;
  likeness.correlation = moments.correlation();
  likeness.values = std::move(values);
  return likeness;
}

}  // namespace

/// People choose a zero point of 0 and a power of two where they can, so those get the benefit of
/// the doubt.
Scaling fitted_scaling(const Array& stored, const Array& expected, Fitting fitting) {
  constexpr int64_t kEnoughWithoutEnds = 100;
  const auto [least, greatest] = std::ranges::minmax(stored.values);
  Moments moments;
  for (int64_t i = 0; i < stored.size(); ++i) {
    // The ends may have saturated, unless a ReLU put them there.
    const bool doubtful = stored.size() > kEnoughWithoutEnds &&
                          (stored[i] == least || stored[i] == greatest) && expected[i] != 0;
    if (!doubtful && std::isfinite(expected[i])) moments.add(stored[i], expected[i]);
  }
  Scaling best{std::sqrt(moments.variance_y() / moments.variance_x())};
  if (!std::isnormal(best.step)) return {};
  best.zero_point = std::round((moments.x - moments.y / best.step) / moments.count);
  // What a ReLU leaves at 0 shows the zero point, however wrong the other values are.
  const auto rests_on = [](const Array& x, double floor) {
    return 20 * std::ranges::count(x.values, floor) > std::max<int64_t>(x.size(), 20) &&
           std::ranges::min(x.values) == floor;
  };
  if (rests_on(expected, 0) && rests_on(stored, least)) best.zero_point = least;
  const Scaling power{std::exp2(std::round(std::log2(best.step)))};
  const double rounding = moments.count * power.step * power.step / 3;  // Of truncation.
  if (fitting == Fitting::kPowerOfTwo ||
      moments.squares_left(power) < 1.5 * moments.squares_left(best) + rounding)
    return power;
  return best;
}

Likeness likeness_of(Traced traced, const Array* expected, Fitting fitting) {
  Likeness best;
  for (const bool channels_last : {false, true}) {
    traced.channels_last = channels_last;
    std::optional<Array> values = traced.as(traced.node->shape);
    if (!values) break;
    if (expected == nullptr) return {.misfit = 1, .values = std::move(*values)};
    Likeness likeness = in_one_order(std::move(*values), *expected, fitting);
    // A wrong layer is far off in either order, but still correlates in the right one.
    const bool is_better =
        best.misfit < 0.5 ? likeness.misfit < best.misfit
                          : likeness.misfit < 0.5 || likeness.correlation > best.correlation + 0.1;
    if (!channels_last || is_better) best = std::move(likeness);
    if (best.misfit < 1e-3 || traced.node->shape.size() < 3) break;
  }
  return best;
}

}  // namespace refcnn::verify
