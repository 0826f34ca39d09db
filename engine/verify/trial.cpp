#include "verify/trial.hpp"

#include <algorithm>

#include "verify/likeness.hpp"

namespace refcnn::verify {
namespace {

/// A constant can be fitted to anything where there are only a few numbers.
constexpr int64_t kFewestToFit = 4;

double with_digits(double value, int digits) {
  if (value == 0 || digits == 0) return 0;
  const double scale = std::pow(10.0, digits - 1 - std::floor(std::log10(std::abs(value))));
  return std::round(value * scale) / scale;
}

class Trier {
 public:
  Trier(const Failure& failure, Hypothesis hypothesis, const QuickRun& quick)
      : failure_(failure), hypothesis_(std::move(hypothesis)), quick_(quick) {}

  Trial run() {
    Point best;
    if (could_be_stored()) best = evaluate({});
    const auto fitted = std::find_if(hypothesis_.begin(), hypothesis_.end(),
                                     [](const Edit& edit) { return !edit.constants.empty(); });
    if (fitted != hypothesis_.end() && std::isfinite(best.residual.rms) &&
        actual_->size() >= kFewestToFit) {
      fitted_ = fitted->mistake;
      best.constants = fitted->constants;
      if (fitted_->solve != nullptr) {
        best = evaluate(fitted_->solve(best.output, *actual_));
      } else {
        best = fit(std::move(best), fitted_->right_value(failure_.replay.layer(fitted->node, {})));
      }
      set(best.constants);
    }
    return {std::move(hypothesis_), best.residual, work_};
  }

 private:
  struct Point {
    Constants constants;
    Array output;
    Difference residual;
  };

  /// A port that rounds the traced layer's output cannot have dumped finer values.
  bool could_be_stored() const {
    const auto format = failure_.replay.layer(failure_.segment.back(), hypothesis_).output_format;
    if (!format) return true;
    const Storage storage(failure_.traced.tensor);
    const std::vector<double> values = failure_.traced.tensor.to_vector<double>();
    return std::none_of(values.begin(), values.end(), [&](double value) {
      return std::abs(format->rounded(value) - value) > 1.01 * storage.uncertainty(value);
    });
  }

  void set(const Constants& constants) {
    for (Edit& edit : hypothesis_) {
      if (edit.mistake == fitted_) edit.constants = constants;
    }
  }

  Point evaluate(const Constants& constants) {
    set(constants);
    Point point{constants};
    try {
      const auto& [replay, segment, traced, plain] = failure_;
      point.output = quick_ ? estimate(quick_, replay, segment, hypothesis_, plain, work_)
                            : replay.rerun(segment, hypothesis_, plain, work_);
    } catch (const Error&) {
      return point;  // The mistake does not fit these shapes, so the port did not make it.
    }
    if (!actual_ || actual_->shape != point.output.shape) {
      std::optional<Array> actual = failure_.traced.as(point.output.shape);
      if (!actual) return point;
      actual_ = std::move(actual);
    }
    point.residual = difference(point.output, refitted(failure_, *actual_, point.output));
    return point;
  }

  /// Secant steps on the least squares, from the guess and the model's own value.
  Point fit(Point best, double right) {
    const bool alone = std::all_of(hypothesis_.begin(), hypothesis_.end(),
                                   [&](const Edit& edit) { return edit.mistake == fitted_; });
    Point other = alone ? Point{{right}, failure_.plain.result()} : evaluate({right});
    if (other.output.shape != actual_->shape) return best;
    other.residual = difference(other.output, *actual_);
    if (best.constants[0] == right) best = evaluate({right * 4});
    const double start = other.residual.rms;
    if (other.residual.rms < best.residual.rms) std::swap(best, other);

    for (int step = 0; step < 12 && std::isfinite(other.residual.rms); ++step) {
      double along = 0, length = 0;
      for (int64_t i = 0; i < actual_->size(); ++i) {
        const double direction = other.output[i] - best.output[i];
        along += direction * ((*actual_)[i] - best.output[i]);
        length += direction * direction;
      }
      const double gain = along * along / length / double(actual_->size());
      const double left = best.residual.rms * best.residual.rms;
      if (!(gain > (step == 0 && best.residual.rms == start ? 0.3 : 0.1) * left)) break;
      const double value =
          best.constants[0] + along / length * (other.constants[0] - best.constants[0]);
      // No constant in the catalogue can be negative.
      other = evaluate({std::max(value, 0.0)});
      if (other.residual.rms < best.residual.rms) std::swap(best, other);
    }
    if (!(best.residual.rms < 0.5 * start)) return best;

    // People write round numbers.
    for (int digits = 0; digits <= 4; ++digits) {
      const double round = with_digits(best.constants[0], digits);
      if (round == best.constants[0]) break;
      if (std::abs(round - best.constants[0]) > 0.1 * std::abs(best.constants[0] - right)) continue;
      Point point = evaluate({round});
      if (point.residual.rms <= 1.5 * best.residual.rms) return point;
    }
    return best;
  }

  const Failure& failure_;
  Hypothesis hypothesis_;
  const QuickRun& quick_;
  const Mistake* fitted_ = nullptr;
  std::optional<Array> actual_;
  double work_ = 0;
};

}  // namespace

Array refitted(const Failure& failure, Array actual, const Array& replay) {
  const LayerFormat* format = failure.replay.format().of(failure.segment.back());
  if (format == nullptr || format->fitting == Fitting::kNone) return actual;
  for (double& value : actual.values) value = std::round(value / format->step);
  const Scaling scaling = fitted_scaling(actual, replay, format->fitting);
  for (double& value : actual.values) value = (value - scaling.zero_point) * scaling.step;
  return actual;
}

double most_left_in_fixed_point(int64_t values) {
  constexpr int64_t kMany = 200;
  return values < kMany ? 0.12 : 0.3;
}

Trial try_hypothesis(const Failure& failure, const Hypothesis& hypothesis, const QuickRun& quick) {
  return Trier(failure, hypothesis, quick).run();
}

}  // namespace refcnn::verify
