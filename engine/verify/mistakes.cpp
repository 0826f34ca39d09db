#include "verify/mistakes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "graph/geometry.hpp"

namespace refcnn::verify {
namespace {

using Text = std::string;
using Make = std::function<Text(PortLayer&, const Constants&)>;

/// A mistake in a layer whose op is one of `Ops`. `change` takes the op, and may take the layer
/// and then the fitted constant.
template <class... Ops, class Change>
Make in(Change change) {
  return [change](PortLayer& layer, const Constants& constants) {
    Text message;
    const auto visit = [&]<class T>(T* op) {
      if (op == nullptr || !message.empty()) return;
      if constexpr (std::is_invocable_v<Change, T&>) {
        message = change(*op);
      } else if constexpr (std::is_invocable_v<Change, T&, PortLayer&>) {
        message = change(*op, layer);
      } else {
        message = change(*op, layer, constants[0]);
      }
    };
    (visit(std::get_if<Ops>(&layer.op)), ...);
    return message;
  };
}

Shape kernel_of(const Weight& weight) {
  return {weight.tensor.shape().begin() + 2, weight.tensor.shape().end()};
}

/// The weight's values in another order of axes, under its own shape. Reading a file of that order
/// as PyTorch's does this; `inverse` is reading PyTorch's as that order.
bool reorder(Weight& weight, Shape order, bool inverse = false) {
  Shape shape = weight.tensor.shape();
  Shape moved;
  std::copy_if(order.begin(), order.end(), std::back_inserter(moved),
               [&](int64_t axis) { return shape[axis] > 1; });
  if (std::is_sorted(moved.begin(), moved.end())) return false;
  if (inverse) {
    const Shape forward = order;
    for (size_t i = 0; i < order.size(); ++i) {
      shape[i] = weight.tensor.shape()[forward[i]];
      order[forward[i]] = static_cast<int64_t>(i);
    }
  }
  weight = derived(weight, [shape, order](Array& w) {
    w = Array(permuted(Tensor(shape, std::move(w.values)), order));
  });
  return true;
}

/// Axes 0 to rank - 1 with the channels moved to the end.
Shape channels_last(size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// The graph's axes in an order such as "HWIO".
Shape axes_of(std::string_view order, size_t rank) {
  Shape axes;
  for (const char letter : order) {
    if (letter == 'O' || letter == 'I') axes.push_back(letter == 'O' ? 0 : 1);
    for (size_t axis = 2; letter == 'H' && axis < rank; ++axis) axes.push_back(int64_t(axis));
  }
  return axes;
}

Make kernel_layout(std::string_view stored, std::string_view read) {
  return in<Conv, ConvTranspose>([=](auto& op) -> Text {
    const size_t rank = op.weight.tensor.rank();
    const bool moves = reorder(op.weight, axes_of(stored, rank));
    if (!reorder(op.weight, axes_of(read, rank), true) && !moves) return {};
    return fmt::format("the weight is stored as {} but read as {}; use one order for both.", stored,
                       read);
  });
}

Make linear_layout(bool inverse) {
  return in<Linear>([=](Linear& op) -> Text {
    if (!reorder(op.weight, {1, 0}, inverse)) return {};
    return "the weight is read transposed; PyTorch stores it as [out][in].";
  });
}

template <class ConvOp>
Text flip_kernel(ConvOp& op) {
  const int64_t taps = element_count(kernel_of(op.weight));
  if (taps == 1) return {};
  op.weight = derived(op.weight, [taps](Array& w) {
    for (auto it = w.values.begin(); it != w.values.end(); it += taps) std::reverse(it, it + taps);
  });
  return "the kernel is flipped; the model correlates, so do not reverse its rows and columns.";
}

enum class Side { kSame, kShifted, kMirrored };

Make padding_side(Side side) {
  return in<Conv, Pool>([side]<class T>(T& op, PortLayer& layer) -> Text {
    const size_t axes = op.stride.size();
    Shape kernel;
    if constexpr (std::is_same_v<T, Conv>) {
      kernel = kernel_of(op.weight);
    } else {
      kernel = op.kernel_size;
    }
    Shape padding = op.padding;
    if (side == Side::kSame) {
      padding = same_padding(layer.input_shape, kernel, op.stride, op.dilation);
    }
    for (size_t axis = 0; axis < axes; ++axis) {
      if (side == Side::kMirrored) std::swap(padding[axis], padding[axis + axes]);
      if (side == Side::kShifted && op.stride[axis] > 1 && padding[axis] > 0) {
        --padding[axis];
        ++padding[axis + axes];
      }
    }
    if (std::equal(padding.begin(), padding.begin() + axes, op.padding.begin())) return {};
    const Shape own = std::exchange(op.padding, padding);
    return fmt::format("it pads {} before the first row and column{}; the model pads {}.",
                       padding[0], padding[0] < own[0] ? ", as TensorFlow's SAME does" : "",
                       own[0]);
  });
}

Make padding_mode(PadMode mode) {
  return in<Conv, Pad>([mode]<class T>(T& op) -> Text {
    const auto change = [mode](PadMode& own, const Shape& amounts) -> Text {
      if (own == mode || *std::max_element(amounts.begin(), amounts.end()) <= 0) return {};
      const char* name = names_of(mode)[size_t(std::exchange(own, mode))];
      return fmt::format("the border is padded with '{}'; the model uses '{}'.",
                         names_of(mode)[size_t(mode)], name);
    };
    if constexpr (std::is_same_v<T, Conv>) {
      return change(op.padding_mode, op.padding);
    } else {
      return op.after.empty() ? Text() : change(op.mode, std::max(op.before, op.after));
    }
  });
}

Text flatten_channels_last(Reshape& /*op*/, PortLayer& layer) {
  const Shape& input = layer.input_shape;
  if (input.size() < 3 || layer.node->shape.size() > 2 || input[1] == 1 ||
      element_count(input, 2, std::ssize(input)) == 1) {
    return {};
  }
  layer.before.emplace_back(Permute{channels_last(input.size())});
  return "it flattens with the channels last; the next layer's weights expect them first.";
}

double own_epsilon(const PortLayer& layer) {
  if (const auto* op = std::get_if<GroupNorm>(&layer.op)) return op->eps;
  if (const auto* op = std::get_if<LayerNorm>(&layer.op)) return op->eps;
  return std::get<BatchNorm>(layer.op).eps;
}

template <class NormOp>
Text other_epsilon(NormOp& op, double eps) {
  // A larger one is no epsilon, but a factor that was fitted to some other mistake.
  if (eps > 1) throw Error("no port has such an epsilon");
  return fmt::format("{} uses epsilon {}; the model has {}.",
                     std::is_same_v<NormOp, BatchNorm> ? "batch norm" : "the norm",
                     number_text(eps), number_text(std::exchange(op.eps, eps)));
}

/// Batch norm that divides by `divisor(variance, eps)`.
Make dividing_by(double (*divisor)(double, double), const char* message) {
  return in<BatchNorm>([=](BatchNorm& op) -> Text {
    op.running_var = derived(op.running_var, [divisor, eps = op.eps](Array& variances) {
      for (double& value : variances.values) value = std::pow(divisor(value, eps), 2);
    });
    op.eps = 0;
    return message;
  });
}

/// A group norm over each channel, with the samples side by side.
Text batch_statistics(BatchNorm& op, PortLayer& layer) {
  Shape shape = layer.input_shape;
  if (element_count(shape) == shape[1]) return {};
  const GroupNorm norm{op.weight, op.bias, shape[1], op.eps};
  if (shape[0] > 1) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[0], order[1]);
    std::swap(shape[0], shape[1]);
    layer.before = {Permute{order}, Reshape{.shape = {1, shape[0], -1}}};
    layer.after = {Reshape{.shape = shape}, Permute{order}};
  }
  layer.op = norm;
  return "batch norm takes its statistics from the input; use running_mean and running_var.";
}

bool is_padded(const Pool& op) {
  return *std::max_element(op.padding.begin(), op.padding.end()) > 0;
}

Text pad_maximum_with_zero(Pool& op, PortLayer& layer) {
  if (op.kind != Pool::kMax || !is_padded(op)) return {};
  const auto middle = op.padding.begin() + std::ssize(op.stride);
  layer.before.emplace_back(Pad{{op.padding.begin(), middle}, {middle, op.padding.end()}});
  op.padding = {0};
  return "the maximum counts the padding as 0; skip it, and start from minus infinity.";
}

Text count_padding_otherwise(Pool& op) {
  if (op.kind != Pool::kAverage || !is_padded(op)) return {};
  op.count_include_pad = !op.count_include_pad;
  return op.count_include_pad ? "the average counts the padding; divide by the pixels inside only."
                              : "the average leaves out the padding; divide by the whole window.";
}

Text round_size_otherwise(Pool& op) {
  op.ceil_mode = !op.ceil_mode;
  return op.ceil_mode ? "the output's size is rounded up; the model rounds it down."
                      : "the output's size is rounded down; the model rounds it up (ceil_mode).";
}

template <class ActivationOp>
Text skip_activation(ActivationOp& op, PortLayer& layer) {
  if constexpr (std::is_same_v<ActivationOp, Unary>) {
    if (op.kind == Unary::kIdentity || op.kind > Unary::kSoftplus) return {};
  }
  const Text name(op_name(op));
  layer.op = Unary{};
  return fmt::format("the activation is skipped; apply {}.", name);
}

Make activation(Unary::Kind from, Unary to) {
  return in<Unary>([=](Unary& op) -> Text {
    if (op.kind != from) return {};
    const double own = std::exchange(op, to).alpha;
    if (to.kind == from) {
      return fmt::format("its slope is {}; the model's is {}.", to.alpha, number_text(own));
    }
    return fmt::format("it computes {}; the model uses {}.", Unary::kNames[to.kind],
                       Unary::kNames[from]);
  });
}

Mistake other_slope(Unary::Kind kind) {
  return {.cause = Cause::kActivationVariant,
          .make = in<Unary>([kind](Unary& op, PortLayer& /*layer*/, double slope) -> Text {
            if (op.kind != kind) return {};
            const double own = std::exchange(op, Unary{Unary::kLeakyRelu, slope}).alpha;
            return fmt::format("negative values get a slope of {}; the model uses {}.",
                               number_text(slope), number_text(own));
          }),
          .guess = {0.01},
          .right_value = [](const PortLayer& layer) { return std::get<Unary>(layer.op).alpha; },
          .rare = kind == Unary::kRelu};
}

Make resize_coordinates(Resize::Coordinates coordinates) {
  return in<Resize>([coordinates](Resize& op) -> Text {
    if (op.coordinates == coordinates) return {};
    const auto names = names_of(coordinates);
    const char* own = names[size_t(std::exchange(op.coordinates, coordinates))];
    if (op.mode == Resize::Mode::kNearest && coordinates != Resize::Coordinates::kAsymmetric) {
      op.rounding = Resize::Rounding::kHalfUp;
    }
    return fmt::format("it resizes with {} coordinates; the model uses {}.",
                       names[size_t(coordinates)], own);
  });
}

Text antialias_otherwise(Resize& op) {
  if (op.mode == Resize::Mode::kNearest) return {};
  op.exclude_outside = op.antialias = !op.antialias;
  op.cubic_coefficient = op.antialias ? -0.5 : -0.75;
  return op.antialias ? "the resize antialiases; the model's does not."
                      : "the resize does not antialias; widen its filter when shrinking.";
}

Make keeping_operand(size_t kept) {
  return in<Binary>([kept](Binary& op, PortLayer& layer) -> Text {
    if (op.kind != Binary::kAdd) return {};
    layer.only_input = kept;
    layer.op = Unary{};
    return fmt::format("the addition's {} operand is dropped; add both.",
                       kept == 0 ? "second" : "first");
  });
}

std::vector<Mistake> all_mistakes() {
  using Coordinates = Resize::Coordinates;
  std::vector<Mistake> mistakes = {
      {Cause::kBiasMissing,
       in<Conv, ConvTranspose, Linear, BatchNorm, GroupNorm, LayerNorm>([](auto& op) -> Text {
         return std::exchange(op.bias, {}) ? "the bias is not added; add it." : "";
       })},
      {Cause::kKernelFlipped, in<Conv, ConvTranspose>([](auto& op) { return flip_kernel(op); })},
      {Cause::kKernelTransposed, in<Conv, ConvTranspose>([](auto& op) -> Text {
         if (op.weight.tensor.rank() != 4 || !reorder(op.weight, {0, 1, 3, 2})) return {};
         return "the kernel's rows and columns are swapped; index it as [row][column].";
       })},
      {Cause::kWeightLayout, kernel_layout("HWIO", "OIHW")},
      {Cause::kWeightLayout, kernel_layout("OHWI", "OIHW")},
      {Cause::kWeightLayout, linear_layout(false)},
      {.cause = Cause::kWeightLayout, .make = kernel_layout("OIHW", "HWIO"), .rare = true},
      {.cause = Cause::kWeightLayout, .make = kernel_layout("HWIO", "OHWI"), .rare = true},
      {.cause = Cause::kWeightLayout, .make = kernel_layout("OHWI", "HWIO"), .rare = true},
      {.cause = Cause::kWeightLayout, .make = kernel_layout("OIHW", "OHWI"), .rare = true},
      {.cause = Cause::kWeightLayout, .make = linear_layout(true), .rare = true},
      {.cause = Cause::kPaddingSide, .make = padding_side(Side::kSame), .mixes = false},
      {.cause = Cause::kPaddingSide, .make = padding_side(Side::kShifted), .mixes = false},
      {.cause = Cause::kPaddingSide, .make = padding_side(Side::kMirrored), .mixes = false},
      {Cause::kPaddingMode, padding_mode(PadMode::kConstant)},
      {Cause::kPaddingMode, padding_mode(PadMode::kReplicate)},
      {Cause::kPaddingMode, padding_mode(PadMode::kReflect)},
      {.cause = Cause::kPaddingMode, .make = padding_mode(PadMode::kCircular), .rare = true},
      {Cause::kFlattenOrder, in<Reshape>(flatten_channels_last)},
      {.cause = Cause::kBatchnormEpsilon,
       .make = in<BatchNorm, GroupNorm, LayerNorm>(
           [](auto& op, PortLayer& /*layer*/, double eps) { return other_epsilon(op, eps); }),
       .guess = {1e-3},
       .right_value = own_epsilon},
      {.cause = Cause::kBatchnormEpsilon,
       .make = dividing_by([](double variance, double eps) { return std::sqrt(variance) + eps; },
                           "epsilon is added after the square root; add it to the variance."),
       .rare = true},
      {Cause::kBatchnormTraining, in<BatchNorm>(batch_statistics)},
      {Cause::kVarianceAsStd,
       dividing_by([](double variance, double eps) { return variance + eps; },
                   "it divides by the variance; take its square root.")},
      {.cause = Cause::kVarianceAsStd,
       .make = dividing_by([](double variance, double /*eps*/) { return variance; },
                           "it divides by the variance; add epsilon and take the square root."),
       .rare = true},
      {Cause::kMaxpoolZeroPadding, in<Pool>(pad_maximum_with_zero)},
      {Cause::kAccumulator, in<Pool>([](Pool& op, PortLayer& layer) -> Text {
         if (op.kind != Pool::kMax || !layer.input_type.is_real()) return {};
         layer.after.emplace_back(make_unary(Unary::kRelu));
         return "its maximum starts from 0 or FLT_MIN, which is positive; start from -FLT_MAX.";
       })},
      {Cause::kAvgpoolPaddingCount, in<Pool>(count_padding_otherwise)},
      {Cause::kCeilMode, in<Pool>(round_size_otherwise)},
      {Cause::kActivationMissing,
       in<Unary, PRelu>([](auto& op, PortLayer& layer) { return skip_activation(op, layer); })},
      {Cause::kActivationVariant, activation(Unary::kLeakyRelu, {Unary::kRelu})},
      other_slope(Unary::kLeakyRelu),
      other_slope(Unary::kRelu),
      {Cause::kActivationVariant, activation(Unary::kRelu6, {Unary::kRelu})},
      {Cause::kActivationVariant, activation(Unary::kRelu, {Unary::kRelu6})},
      {Cause::kActivationVariant, activation(Unary::kGelu, {Unary::kGeluTanh})},
      {Cause::kActivationVariant, activation(Unary::kGeluTanh, {Unary::kGelu})},
      {Cause::kActivationVariant, activation(Unary::kHardSwish, {Unary::kSilu})},
      {Cause::kActivationVariant, activation(Unary::kSilu, {Unary::kHardSwish})},
      {Cause::kActivationVariant, activation(Unary::kHardSigmoid, {Unary::kSigmoid})},
      {Cause::kActivationVariant, activation(Unary::kHardSigmoid, {Unary::kHardSigmoid, 0.2, 0.5})},
      {Cause::kResizeConvention, resize_coordinates(Coordinates::kAlignCorners)},
      {Cause::kResizeConvention, resize_coordinates(Coordinates::kHalfPixel)},
      {Cause::kResizeConvention, resize_coordinates(Coordinates::kAsymmetric)},
      {Cause::kResizeConvention, in<Resize>(antialias_otherwise)},
      {Cause::kResidualMissing, keeping_operand(0)},
      {Cause::kResidualMissing, keeping_operand(1)}};
  add_input_mistakes(mistakes);
  add_picture_mistakes(mistakes);
  add_precision_mistakes(mistakes);
  add_quantized_mistakes(mistakes);
  return mistakes;
}

}  // namespace

const std::vector<Mistake>& catalogue() {
  static const std::vector<Mistake> mistakes = all_mistakes();
  return mistakes;
}

Weight derived(const Weight& weight, std::function<void(Array&)> change) {
  // A quantized layer's weights must keep their type.
  const DType dtype = is_floating(weight.tensor.dtype()) ? DType::kFloat64 : weight.tensor.dtype();
  return {Tensor(
      dtype, weight.tensor.shape(), [dtype, tensor = weight.tensor, change = std::move(change)] {
        Array values(tensor);
        change(values);
        const auto result =
            std::make_shared<Tensor>(Tensor(tensor.shape(), std::move(values.values)).cast(dtype));
        return Bytes{result->bytes(), result};
      })};
}

std::string number_text(double value) {
  if (value == 0 || !(std::abs(value) < 0.005)) return fmt::format("{:.6g}", value);
  const int exponent = static_cast<int>(std::floor(std::log10(std::abs(value)) + 1e-9));
  return fmt::format("{:.6g}e{}", value / std::pow(10.0, exponent), exponent);
}

}  // namespace refcnn::verify
