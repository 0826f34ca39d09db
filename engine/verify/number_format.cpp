#include "verify/number_format.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "reference/reference.hpp"

namespace refcnn::verify {
namespace {

/// Of an error that is spread evenly over one step.
constexpr double kStepDeviation = 0.29;
/// A power of two can leave half of a type unused, and so can a range from other samples.
constexpr double kHeadroom = 2;
/// Sums of many rounded weights are close to normal, and their step is already the largest.
constexpr double kWeightDeviations = 5;

/// People give small 16-bit weights a format such as Q3.12, and not one that they fill.
constexpr double kFinestWeightStep = 0x1p-12;

bool only_picks(const Op& op) {
  const auto* unary = std::get_if<Unary>(&op);
  const Role role = traits_of(op).role;
  return role == Role::kMoves || is_kind<Pool>(op, Pool::kMax) ||
         is_kind<AdaptivePool>(op, AdaptivePool::kMax) || is_kind<Reduce>(op, Reduce::kMax) ||
         (unary != nullptr && unary->takes_integers());
}

/// By how much a batch norm, folded into the weights, scales each channel.
std::vector<double> gains_of(const BatchNorm* norm, int64_t channels) {
  std::vector<double> gains(channels, 1);
  if (norm == nullptr) return gains;
  const std::vector<double> variance = norm->running_var.tensor.to_vector<double>();
  if (norm->weight) gains = norm->weight.tensor.to_vector<double>();
  for (int64_t c = 0; c < channels; ++c) gains[c] /= std::sqrt(variance[c] + norm->eps);
  return gains;
}

/// A batch norm becomes a factor and an offset for each channel, unless the factor is folded away.
void set_norm_steps(LayerFormat& format, const BatchNorm& norm, bool stands_alone, int bits) {
  const std::vector<double> means = norm.running_mean.tensor.to_vector<double>();
  const std::vector<double> gains = gains_of(&norm, std::ssize(means));
  std::vector<double> offsets =
      norm.bias ? norm.bias.tensor.to_vector<double>() : std::vector<double>(means.size());
  for (size_t c = 0; c < means.size(); ++c)
    offsets[c] = std::abs(offsets[c]) + std::abs(means[c] * gains[c]);
  const double share = kHeadroom * std::ldexp(1, 1 - bits);
  format.bias_step = share * largest_magnitude(offsets);
  if (stands_alone) format.weight_steps = {share * largest_magnitude(gains)};
}

/// Whether each node lies between traced layers of which one may be rounded.
std::vector<bool> fixed_nodes(const Graph& graph, const std::map<NodeId, SeenFormat>& seen) {
  std::vector<bool> reads_fixed(graph.nodes.size()), leads_to_fixed(graph.nodes.size());
  int on_grid = 0, off_grid = 0;
  for (const auto& [id, layer] : seen) {
    if (!graph.nodes[id].inputs.empty())
      on_grid += layer.step > 0 ? 1 : 0, off_grid += layer.may_be_rounded ? 0 : 1;
  }
  // A port in floating point that rounds one result has no fixed-point weights.
  if (on_grid == 1 && off_grid > 1) return reads_fixed;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const NodeId input : graph.nodes[id].inputs) {
      if (seen.contains(input) ? seen.at(input).step > 0 && seen.at(input).may_be_rounded
                               : reads_fixed[input])
        reads_fixed[id] = true;
    }
  }
  for (auto id = NodeId(graph.nodes.size()); id-- > 0;) {
    if (seen.contains(id)) leads_to_fixed[id] = seen.at(id).may_be_rounded;
    if (!leads_to_fixed[id]) continue;
    for (const NodeId input : graph.nodes[id].inputs) leads_to_fixed[input] = true;
    reads_fixed[id] = true;
  }
  return reads_fixed;
}

/// The step of a port that has one format throughout, such as Q8.8, and so for its weights too.
double common_step(const Graph& graph, const std::map<NodeId, SeenFormat>& seen, double levels) {
  constexpr double kCoarsest = 1.0 / 64;
  std::vector<double> steps;
  for (const auto& [id, layer] : seen) {
    if (layer.step > 0 && !graph.nodes[id].inputs.empty()) steps.push_back(layer.step);
  }
  // A port that chose a format for each layer would use more of its 16 bits.
  const bool is_telling = steps.size() >= 3 || (levels > 256.5 && levels < 4096);
  if (!is_telling || steps.empty()) return 0;
  std::ranges::sort(steps);
  const double usual = steps[steps.size() / 2];
  const bool is_common = 4 * std::ranges::count(steps, usual) >= 3 * std::ssize(steps);
  return is_common && usual <= kCoarsest && is_power_of_two(usual) ? usual : 0;
}

/// Where a ReLU or a maximum passes a layer's values on to a traced grid, that grid is the layer's
/// own, or else a finer one onto which they were rounded again.
void move_steps_to_grids(NumberFormat& format, const Graph& graph,
                         const std::map<NodeId, SeenFormat>& seen) {
  const std::vector<int> readers = graph.reader_counts();
  for (const auto& [id, shown] : seen) {
    for (NodeId step = id; shown.step > 0 && graph.nodes[step].inputs.size() == 1 &&
                           only_picks(graph.nodes[step].op);) {
      step = graph.nodes[step].inputs[0];
      if (seen.contains(step) || readers[step] > 1) break;
      LayerFormat& layer = format.layers[step];
      const Op& op = graph.nodes[step].op;
      if (layer.step == 0 || !(traits_of(op).multiplies || std::holds_alternative<BatchNorm>(op)))
        continue;
      format.layers[id].earlier_rounding = std::exchange(layer.step, 0) / kHeadroom / 2;
    }
  }
}

/// One step serves all the channels in the coarsest of ports.
void set_weight_steps(LayerFormat& format, const Node& node, const BatchNorm* norm, int bits) {
  const int64_t channels =
      std::holds_alternative<Linear>(node.op) ? node.shape.back() : node.shape[1];
  const bool folds = norm != nullptr && norm->running_var.tensor.size() == channels &&
                     !std::holds_alternative<ConvTranspose>(node.op);
  const std::vector<double> gains = gains_of(folds ? norm : nullptr, channels);
  if (folds) format.gains = gains;
  const double share = kHeadroom * std::ldexp(1, 1 - bits);
  for (const auto& [name, weight] : weights_of(node.op)) {
    const std::vector<double> values = weight->tensor.to_vector<double>();
    if (name == "bias") format.bias_step = share * largest_magnitude(values);
    if (name != "weight") continue;
    const size_t filter = values.size() / channels;
    double largest = 0;
    for (int64_t c = 0; c < channels; ++c)
      largest = std::max(largest, std::abs(gains[c]) * largest_magnitude(std::span(values).subspan(
                                                           c * filter, filter)));
    for (const double gain : gains)
      format.weight_steps.push_back(gain != 0 ? share * largest / std::abs(gain) : 0);
  }
}

void add_error(Rounding& rounding, int64_t i, double bound, double deviation) {
  if (rounding.deviation.size() == 0) rounding.deviation = Array(rounding.bound.shape);
  rounding.bound[i] += bound;
  rounding.deviation[i] = std::hypot(rounding.deviation[i], deviation);
}

}  // namespace

NumberFormat fixed_format(const Graph& graph, const std::map<NodeId, SeenFormat>& seen,
                          const std::vector<double>& spans, double levels) {
  NumberFormat format{.bits = levels <= 256.5 ? 8 : 16, .has_powers_of_two = true};
  format.layers.resize(graph.nodes.size());
  const std::vector<int> readers = graph.reader_counts();
  std::vector<const Op*> only_reader(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId input : node.inputs)
      only_reader[input] = readers[input] == 1 ? &node.op : nullptr;
  }
  const std::vector<bool> is_fixed = fixed_nodes(graph, seen);
  const double common = format.common_step = common_step(graph, seen, levels);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    LayerFormat& layer = format.layers[id];
    const auto traced = seen.find(id);
    const BatchNorm* norm =
        traced == seen.end() ? std::get_if<BatchNorm>(only_reader[id]) : nullptr;
    if (!node.element.is_real() || (!is_fixed[id] && traced == seen.end())) continue;
    if (is_fixed[id] && traits_of(node.op).multiplies)
      set_weight_steps(layer, node, norm, format.bits);
    if (const auto* own = std::get_if<BatchNorm>(&node.op); own != nullptr && is_fixed[id]) {
      set_norm_steps(layer, *own, format.layers[node.inputs[0]].gains.empty(), format.bits);
    }
    for (size_t c = 0; c < layer.weight_steps.size(); ++c) {
      const double gain =
          layer.gains.empty() || layer.gains[c] == 0 ? 1 : std::min(std::abs(layer.gains[c]), 1.0);
      layer.weight_steps[c] =
          std::max(layer.weight_steps[c], std::max(common, kFinestWeightStep) / gain);
    }
    if (layer.bias_step > 0) layer.bias_step = std::max(layer.bias_step, 2 * common);
    const double usual_step = std::max(kHeadroom * std::ldexp(spans[id], -format.bits), common);
    if (traced != seen.end()) {
      const SeenFormat& shown = traced->second;
      layer.step = shown.step > 0 ? shown.step : std::min(shown.hidden_step, usual_step);
      layer.fitting = shown.fitting;
      layer.may_clip = shown.levels > std::ldexp(1, format.bits - 1) - 1.5 &&
                       shown.levels < std::ldexp(1, format.bits) + 0.5;
      format.has_powers_of_two &= shown.step == 0 || is_power_of_two(shown.step);
    } else if (norm == nullptr && !only_picks(node.op)) {
      layer.step = usual_step;
    }
  }
  move_steps_to_grids(format, graph, seen);
  return format;
}

std::string format_text(const NumberFormat& format) {
  if (format.common_step > 0)
    return fmt::format("fixed point with {} fraction bits", -std::ilogb(format.common_step));
  return fmt::format("{}-bit fixed point{}", format.bits,
                     format.has_powers_of_two ? "" : ", with a scale for each layer");
}

void add_weight_rounding(Rounding& rounding, const LayerFormat& format, const Op& op,
                         const Array& input) {
  for (int64_t i = 0; std::holds_alternative<BatchNorm>(op) && i < input.size(); ++i) {
    const double step =
        format.bias_step +
        (format.weight_steps.empty() ? 0 : format.weight_steps[0] * std::abs(input[i]));
    add_error(rounding, i, step / 2, kStepDeviation * step);
  }
  if (format.weight_steps.empty() || !traits_of(op).multiplies) return;
  Op plain_sum = op;
  const auto set_ones = [](auto& known) {
    if constexpr (requires { known.quantized; }) {
      known.weight = {to_tensor(Array(known.weight.tensor.shape(), 1))};
      known.bias = {};
    }
  };
  std::visit(set_ones, plain_sum);
  Array squares = input;
  for (double& value : squares.values) value *= value;
  const Array sums = evaluate(plain_sum, {&squares}, rounding.bound.shape);
  const AxisView view(sums.shape,
                      std::holds_alternative<Linear>(op) ? std::ssize(sums.shape) - 1 : 1);
  for (int64_t i = 0; i < sums.size(); ++i) {
    const double deviation =
        kStepDeviation * format.weight_steps[i / view.inner % view.size] * std::sqrt(sums[i]);
    add_error(rounding, i, kWeightDeviations * deviation + format.bias_step / 2,
              std::hypot(deviation, kStepDeviation * format.bias_step));
  }
}

void add_output_rounding(Rounding& rounding, const LayerFormat& format, const Op* op) {
  if (format.step == 0) return;
  // An addition may round each operand apart, and an activation may come from a table.
  const bool rounds_twice =
      op != nullptr && traits_of(*op).role == Role::kElementwise && !only_picks(*op);
  for (int64_t i = 0; i < rounding.bound.size(); ++i)
    add_error(rounding, i, (rounds_twice ? 2 : 1) * format.step + format.earlier_rounding,
              kStepDeviation * format.step);
}

void allow_clipping(Array& tolerance, const Array& expected, const Array& actual, double share) {
  const auto [least, greatest] = std::ranges::minmax(actual.values);
  std::vector<int64_t> clipped;
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double excess = actual[i] == greatest ? expected[i] - greatest
                          : actual[i] == least  ? least - expected[i]
                                                : 0;
    if (excess > tolerance[i] && actual[i] != 0) clipped.push_back(i);
  }
  if (double(clipped.size()) > share * double(actual.size())) return;
  for (const int64_t i : clipped) tolerance[i] += std::abs(expected[i] - actual[i]);
}

}  // namespace refcnn::verify
