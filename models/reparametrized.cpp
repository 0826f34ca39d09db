#include "models/reparametrized.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/bytes.hpp"
#include "core/shape.hpp"

namespace refcnn {
namespace {

using WeightParts = std::vector<Tensor>;
using Doubles = std::vector<double>;

/// A tensor's elements as slices along one axis.
struct AxisSlices {
  size_t count = 1, inner = 1;

  AxisSlices() = default;
  AxisSlices(const Shape& shape, size_t axis)
      : count(shape[axis]), inner(strides_of(shape)[axis]) {}

  size_t slice_of(size_t element) const { return element / inner % count; }
  size_t place_in_slice(size_t element) const {
    return element / inner / count * inner + element % inner;
  }
};

Tensor computed_later(const Shape& shape, std::function<Doubles()> compute) {
  return {DType::kFloat64, shape, [compute = std::move(compute)] { return own_bytes(compute()); }};
}

/// The weight times its mask, which keeps float32 as it is.
std::optional<Tensor> pruned_weight(const WeightParts& parts, size_t) {
  const Tensor &weight = parts[0], &mask = parts[1];
  if (mask.shape() != weight.shape()) return std::nullopt;
  const DType dtype = weight.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  return Tensor(dtype, weight.shape(), [weight, mask, dtype] {
    Doubles values = weight.to_vector<double>();
    std::transform(values.begin(), values.end(), mask.to_vector<double>().begin(), values.begin(),
                   std::multiplies());
    const auto product =
        std::make_shared<const Tensor>(Tensor(weight.shape(), std::move(values)).cast(dtype));
    return Bytes{product->bytes(), product};
  });
}

/// g * v / |v|, with one norm for each element of g.
std::optional<Tensor> normalised_weight(const WeightParts& parts, size_t) {
  const Tensor &g = parts[0], &v = parts[1];
  AxisSlices slices;
  if (g.size() > 1) {
    const size_t axis = std::max_element(g.shape().begin(), g.shape().end()) - g.shape().begin();
    if (g.rank() != v.rank() || g.shape()[axis] != g.size() || v.shape()[axis] != g.size())
      return std::nullopt;
    slices = AxisSlices(v.shape(), axis);
  }
  return computed_later(v.shape(), [g, v, slices] {
    Doubles values = v.to_vector<double>(), factors = g.to_vector<double>(), squares(slices.count);
    for (size_t i = 0; i < values.size(); ++i) squares[slices.slice_of(i)] += values[i] * values[i];
    for (size_t i = 0; i < slices.count; ++i) factors[i] /= std::sqrt(squares[i]);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= factors[slices.slice_of(i)];
    return values;
  });
}

/// W / (u . W v), where the rows of W are its slices along one axis. The file does not say which.
/// It is that of the outputs, unless u and v are singular vectors only for another.
std::optional<Tensor> spectral_weight(const WeightParts& parts, size_t output_axis) {
  const Tensor &weight = parts[0], &u = parts[1], &v = parts[2];
  if (std::ranges::count(weight.shape(), u.size()) == 0 || v.size() * u.size() != weight.size()) {
    return std::nullopt;
  }
  return computed_later(weight.shape(), [weight, u, v, output_axis] {
    Doubles values = weight.to_vector<double>();
    const Doubles left = u.to_vector<double>(), right = v.to_vector<double>();
    // The largest singular value is at least their root mean square; a few iterations come close.
    const double least =
        0.9 * std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                        double(u.size()));
    std::optional<double> sigma;
    for (size_t step = 0; step < weight.shape().size(); ++step) {
      const size_t axis = (output_axis + step) % weight.shape().size();
      if (weight.shape()[axis] != u.size()) continue;
      const AxisSlices rows(weight.shape(), axis);
      double product = 0;
      for (size_t i = 0; i < values.size(); ++i)
        product += left[rows.slice_of(i)] * values[i] * right[rows.place_in_slice(i)];
      if (!sigma || (*sigma < least && product >= least)) sigma = product;
    }
    for (double& value : values) value /= *sigma;
    return values;
  });
}

struct Reparametrization {
  /// What follows the weight's name in the key of each part.
  std::vector<std::string> suffixes;
  /// Nothing where the parts' shapes do not fit.
  std::optional<Tensor> (*compose)(const WeightParts&, size_t output_axis);
};

/// torch.nn.utils.parametrize puts this between a module and the name of its weight.
constexpr std::string_view kParametrizations = "parametrizations.";

/// Pruning comes first, because it may be applied to a part of the others.
const Reparametrization kReparametrizations[] = {
    {{"_orig", "_mask"}, pruned_weight},
    {{"_g", "_v"}, normalised_weight},
    {{".original0", ".original1"}, normalised_weight},
    {{"_orig", "_u", "_v"}, spectral_weight},
    {{".original", ".0._u", ".0._v"}, spectral_weight},
};

std::string without_parametrizations(std::string key) {
  const size_t place = key.rfind(kParametrizations);
  return place == key.npos ? key : key.erase(place, kParametrizations.size());
}

}  // namespace

std::vector<ComposedWeight> composed_weights(
    const std::vector<const NamedTensor*>& entries,
    const std::function<bool(const std::string& key)>& is_transposed) {
  std::map<std::string, Tensor> tensors;
  for (const NamedTensor* entry : entries) {
    if (entry->tensor.size() > 0) tensors.emplace(entry->name, entry->tensor);
  }
  std::vector<ComposedWeight> composed;
  for (const auto& [suffixes, compose] : kReparametrizations) {
    for (const auto& entry : tensors) {
      if (!entry.first.ends_with(suffixes[0])) continue;
      const std::string stem = entry.first.substr(0, entry.first.size() - suffixes[0].size());
      const std::string key = without_parametrizations(stem);
      std::vector<std::string> part_keys;
      WeightParts parts;
      for (const std::string& suffix : suffixes) {
        const auto part = tensors.find(part_keys.emplace_back(stem + suffix));
        if (part != tensors.end()) parts.push_back(part->second);
      }
      if (parts.size() != suffixes.size() || tensors.contains(key)) continue;
      if (const std::optional<Tensor> weight = compose(parts, is_transposed(key) ? 1 : 0)) {
        tensors.emplace(key, *weight);
        composed.push_back({{key, *weight}, std::move(part_keys)});
      }
    }
  }
  return composed;
}

std::string plain_key(std::string key) {
  for (const Reparametrization& kind : kReparametrizations) {
    if (key.ends_with(kind.suffixes[0])) key.resize(key.size() - kind.suffixes[0].size());
  }
  return without_parametrizations(std::move(key));
}

}  // namespace refcnn
