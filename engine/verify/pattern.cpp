#include "verify/pattern.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/compare.hpp"
#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

using Text = std::string;

Text index_text(int64_t index, const Shape& shape) {
  Text text;
  for (const int64_t stride : strides_of(shape)) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", index / stride);
    index %= stride;
  }
  return "[" + text + "]";
}

Text value_text(const Array& x, int64_t index) {
  const bool whole =
      !x.element.is_real() && std::abs(x[index]) <= 0x1p63 && x[index] == std::trunc(x[index]);
  return whole ? std::to_string(x.integer(index)) : fmt::format("{:.7g}", x[index]);
}

class Pattern {
 public:
  Pattern(const Array& expected, const Array& actual, const Array& tolerance)
      : expected_(expected),
        actual_(actual),
        tolerance_(tolerance),
        shape_(expected.shape),
        strides_(strides_of(shape_)),
        slack_(2 * largest_magnitude(tolerance.values)) {
    for (int64_t i = 0; i < actual.size(); ++i) {
      if (error_at(expected, actual, i) > tolerance[i]) wrong_.push_back(i);
    }
  }

  Text describe() const {
    const auto by_error = [&](int64_t a, int64_t b) {
      return error_at(expected_, actual_, a) < error_at(expected_, actual_, b);
    };
    const int64_t worst = *std::max_element(wrong_.begin(), wrong_.end(), by_error);
    const bool finite = std::isfinite(actual_[worst]) && std::isfinite(expected_[worst]);
    Text text = fmt::format(
        "{} of {} values differ{}; {} is {} at {} and should be {}.", wrong_.size(), actual_.size(),
        place(), finite ? "the worst" : "the first NaN or infinity", value_text(actual_, worst),
        index_text(worst, shape_), value_text(expected_, worst));
    if (!finite) return text;
    for (const auto form : {&Pattern::zeros, &Pattern::line, &Pattern::shift, &Pattern::permutation,
                            &Pattern::line_by_channel}) {
      if (const Text found = (this->*form)(); !found.empty()) return text + " " + found;
    }
    return text;
  }

 private:
  int64_t position(int64_t i, size_t axis) const { return i / strides_[axis] % shape_[axis]; }

  Text axis_name(size_t axis) const {
    if (axis == 0 && shape_.size() > 1) return "sample";
    if (shape_.size() <= 2) return "element";
    if (axis == 1) return "channel";
    return axis + 1 == shape_.size() ? "column" : axis + 2 == shape_.size() ? "row" : "slice";
  }

  bool holds(const std::function<bool(int64_t)>& test) const {
    for (int64_t i = 0; i < actual_.size(); ++i) {
      if (!test(i)) return false;
    }
    return true;
  }

  Text place_on(size_t axis) const {
    std::vector<bool> hit(shape_[axis]);
    for (const int64_t i : wrong_) hit[position(i, axis)] = true;
    const int64_t count = std::count(hit.begin(), hit.end(), true);
    const Text name = axis_name(axis) + (count > 1 ? "s" : "");
    const Text many = count > 1 ? fmt::format("{} {}", count, name) : name;
    const bool spatial = axis > 1;
    if (count == shape_[axis]) return {};
    if (spatial && std::count(hit.end() - count, hit.end(), true) == count)
      return "the last " + many;
    if (spatial && std::count(hit.begin(), hit.begin() + count, true) == count) {
      return "the first " + many;
    }
    if (2 * count > shape_[axis]) return {};
    std::vector<Text> positions;
    for (int64_t p = 0; p < shape_[axis]; ++p) {
      if (hit[p]) positions.push_back(std::to_string(p));
    }
    return name + " " + listed(positions, 6);
  }

  /// Whether the wrong values keep to the border, or away from it.
  Text depth() const {
    if (shape_.size() < 3) return {};
    int64_t least = INT64_MAX, most = 0, middle = INT64_MAX;
    for (const int64_t i : wrong_) {
      int64_t inward = INT64_MAX;
      for (size_t axis = 2; axis < shape_.size(); ++axis) {
        inward = std::min({inward, position(i, axis), shape_[axis] - 1 - position(i, axis)});
        middle = std::min(middle, (shape_[axis] - 1) / 2);
      }
      least = std::min(least, inward);
      most = std::max(most, inward);
    }
    if (most < std::min<int64_t>(middle, 3)) return fmt::format("a border {} wide", most + 1);
    return least > 0 && wrong_.size() > 8 ? "the interior" : "";
  }

  Text place() const {
    Text text;
    const auto add = [&](const Text& part) {
      if (!part.empty()) text += (text.empty() ? ", only in " : " and ") + part;
    };
    bool located = false;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const Text part = place_on(axis);
      located |= axis > 1 && !part.empty();
      add(part);
    }
    if (!located) add(depth());
    return text;
  }

  Text zeros() const {
    if (!std::all_of(wrong_.begin(), wrong_.end(), [&](int64_t i) { return actual_[i] == 0; })) {
      return {};
    }
    if (holds([&](int64_t i) {
          return std::abs(actual_[i] - std::max(expected_[i], 0.0)) <= slack_;
        }) &&
        largest_magnitude(actual_.values) > 0) {
      return "This is the value after a ReLU: if one is fused or in place, dump it under the "
             "ReLU's "
             "name.";
    }
    return "They are all 0, as if never written.";
  }

  /// Fits a factor, or else an offset, to the wrong values of each group.
  std::optional<std::vector<double>> fit(bool factor, bool by_channel) const {
    const auto group = [&](int64_t i) { return by_channel ? position(i, 1) : 0; };
    std::vector<double> sums(by_channel ? shape_[1] : 1);
    std::vector<double> weights(sums.size());
    for (const int64_t i : wrong_) {
      sums[group(i)] += factor ? actual_[i] * expected_[i] : actual_[i] - expected_[i];
      weights[group(i)] += factor ? expected_[i] * expected_[i] : 1;
    }
    for (size_t g = 0; g < sums.size(); ++g) sums[g] /= weights[g];
    const bool fits = std::all_of(wrong_.begin(), wrong_.end(), [&](int64_t i) {
      const double value = sums[group(i)];
      const double error = actual_[i] - (factor ? expected_[i] * value : expected_[i] + value);
      return std::abs(error) <= 2 * tolerance_[i] * (factor ? std::max(std::abs(value), 1.0) : 1);
    });
    return fits && wrong_.size() > 2 ? std::optional(sums) : std::nullopt;
  }

  Text line() const {
    if (const auto factor = fit(true, false)) {
      return fmt::format("They are off by a constant factor of {:.6g}.", (*factor)[0]);
    }
    if (const auto offset = fit(false, false)) {
      return fmt::format("They are off by a constant offset of {:.6g}.", (*offset)[0]);
    }
    return {};
  }

  Text line_by_channel() const {
    if (shape_.size() < 3 || strides_[1] < 4) return {};
    if (fit(true, true)) return "Each channel is off by a factor of its own.";
    return fit(false, true) ? "Each channel is off by an offset of its own." : "";
  }

  bool is_shifted(const Shape& steps) const {
    const int64_t offset = offset_of(steps, strides_);
    int64_t compared = 0;
    const bool matches = holds([&](int64_t i) {
      for (size_t axis = 0; axis < shape_.size(); ++axis) {
        const int64_t from = position(i, axis) - steps[axis];
        if (from < 0 || from >= shape_[axis]) return true;
      }
      compared += std::abs(actual_[i] - expected_[i]) > slack_;
      return std::abs(actual_[i] - expected_[i - offset]) <= slack_;
    });
    return matches && compared > 1;
  }

  Text shift() const {
    const size_t rank = shape_.size();
    for (const int64_t step : {1, -1}) {
      const char* end = step > 0 ? "end" : "start";
      for (size_t axis = 0; axis < rank; ++axis) {
        Shape steps(rank, 0);
        steps[axis] = step;
        if (is_shifted(steps)) {
          return fmt::format("They are shifted by one {} towards the {}.", axis_name(axis), end);
        }
        if (axis < 2 || axis + 2 != rank) continue;
        steps[axis + 1] = step;
        if (is_shifted(steps)) {
          return fmt::format("They are shifted by one row and one column towards the {}.", end);
        }
      }
    }
    return {};
  }

  Text permutation() const {
    const auto is_nan = [](double value) { return std::isnan(value); };
    std::vector<double> a = actual_.values, b = expected_.values;
    if (std::erase_if(a, is_nan) != std::erase_if(b, is_nan)) return {};
    std::sort(a.begin(), a.end());
    std::sort(b.begin(), b.end());
    const auto close = [&](double x, double y) { return std::abs(x - y) <= slack_; };
    if (difference(expected_, actual_).max < 10 * slack_ ||
        !std::equal(a.begin(), a.end(), b.begin(), close)) {
      return {};
    }
    return "The values are the right ones in another order: a permutation.";
  }

  const Array& expected_;
  const Array& actual_;
  const Array& tolerance_;
  Shape shape_, strides_;
  /// The tolerance for a value that may have moved.
  double slack_;
  std::vector<int64_t> wrong_;
};

}  // namespace

Array channels_first(const Array& x, const Node& node) {
  if (node.channel_axis.value_or(1) <= 1 || x.shape.size() != node.shape.size()) return x;
  Shape axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + *node.channel_axis,
              axes.begin() + *node.channel_axis + 1);
  Op permute = Permute{axes};
  const Shape shape = resolve(permute, {x.shape});
  return evaluate(permute, {&x}, shape);
}

std::string describe_pattern(const Array& expected, const Array& actual, const Array& tolerance) {
  return Pattern(expected, actual, tolerance).describe();
}

ErrorMaps maps_around(const Array& expected, const Array& actual, int64_t index) {
  constexpr int64_t kLargestSide = 256;
  const Shape& shape = expected.shape;
  const size_t rank = shape.size();
  int64_t columns = rank > 2 ? shape[rank - 1] : 1;
  int64_t rows = rank > 2 ? shape[rank - 2] : 1;
  const bool is_list = rows * columns == 1;
  if (is_list) {
    columns =
        std::min(expected.size(), std::max<int64_t>(16, std::llround(std::sqrt(expected.size()))));
    rows = ceil_div(expected.size(), columns);
  }
  ErrorMaps maps{.height = std::min(rows, kLargestSide), .width = std::min(columns, kLargestSide)};
  const int64_t plane = index - index % (rows * columns);
  const int64_t top =
      std::clamp<int64_t>((index - plane) / columns - maps.height / 2, 0, rows - maps.height);
  const int64_t left =
      std::clamp<int64_t>(index % columns - maps.width / 2, 0, columns - maps.width);
  for (int64_t y = top; y < top + maps.height; ++y) {
    for (int64_t x = left; x < left + maps.width; ++x) {
      const int64_t i = plane + y * columns + x;
      maps.expected.push_back(i < expected.size() ? expected[i] : 0);
      maps.actual.push_back(i < expected.size() ? actual[i] : 0);
    }
  }
  maps.caption = fmt::format("{} the element furthest beyond its bound, {} of {}",
                             is_list ? "The values in rows, around" : "The plane of",
                             index_text(index, shape), shape_text(shape));
  return maps;
}

}  // namespace refcnn::verify
