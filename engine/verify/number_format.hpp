// What a fixed-point port of a float model may lose in each layer and still be right.
#pragma once

#include <cmath>
#include <map>

#include "graph/graph.hpp"
#include "verify/rounding.hpp"

namespace refcnn::verify {

/// What scaling had to be found for a tensor, because it holds stored integers.
enum class Fitting { kNone, kPowerOfTwo, kAny };

struct LayerFormat {
  /// Between neighbouring outputs; 0 for a layer that does not round them.
  double step = 0;
  /// What an untraced layer may have lost, whose values this one only passes on.
  double earlier_rounding = 0;
  /// Whether its least and greatest traced values may be the ends of its type.
  bool may_clip = false;
  Fitting fitting = Fitting::kNone;
  /// For each output channel, at most.
  std::vector<double> weight_steps;
  double bias_step = 0;
  /// By how much the next layer, a batch norm that may be folded in, scales each output channel.
  std::vector<double> gains;
};

struct NumberFormat {
  /// 8 or 16, or 0 for a port in floating point.
  int bits = 0;
  bool has_powers_of_two = false;
  /// Whether the steps were fitted to stored integers, and not seen or stated.
  bool has_fitted_steps = false;
  /// Of a port that has one format throughout; otherwise 0.
  double common_step = 0;
  /// One for each node.
  std::vector<LayerFormat> layers;

  bool is_fixed() const { return bits > 0; }
  const LayerFormat* of(NodeId id) const { return is_fixed() ? &layers[id] : nullptr; }
};

/// What the trace shows of one layer.
struct SeenFormat {
  /// 0 for a traced layer that is in floating point.
  double step = 0;
  double levels = 0;
  /// False where the values show that the layer is in floating point.
  bool may_be_rounded = false;
  /// The largest step that the digits which it was printed with could hide.
  double hidden_step = 0;
  Fitting fitting = Fitting::kNone;
};

inline bool is_power_of_two(double step) { return step == std::exp2(std::ilogb(step)); }

/// `spans` has the width of each node's values. An untraced layer is taken to use half of the
/// levels that the traced ones show the type to have.
NumberFormat fixed_format(const Graph& graph, const std::map<NodeId, SeenFormat>& seen,
                          const std::vector<double>& spans, double levels);

/// "16-bit fixed point".
std::string format_text(const NumberFormat& format);

void add_weight_rounding(Rounding& rounding, const LayerFormat& format, const Op& op,
                         const Array& input);
/// Allows for truncation too. `op` is null for an input.
void add_output_rounding(Rounding& rounding, const LayerFormat& format, const Op* op);

/// More saturated values than this are a format that is too small, and not an outlier.
constexpr double kMostClipped = 0.01;

/// Makes room for values that saturated, unless they are more than `share` of the layer.
void allow_clipping(Array& tolerance, const Array& expected, const Array& actual,
                    double share = kMostClipped);

}  // namespace refcnn::verify
