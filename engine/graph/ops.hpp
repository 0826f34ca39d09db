// The operations that a graph is made of: few, general and plain data.
//
// Each op has `kNames`, its names in a description (indexed by `kind` where it has one), and
// `fields`, which lists its attributes and weights for JSON, in both directions, and for anything
// else that treats all ops alike. Layouts are PyTorch's: NCHW data and OIHW weights.
//
// An op is written loosely and completed by resolve(): an empty list takes its default, one value
// stands for every spatial axis, and a negative axis counts from the end. In a graph, `padding`
// holds the starts of all spatial axes and then their ends: top, left, bottom, right.
#pragma once

#include <array>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include "core/shape.hpp"
#include "graph/types.hpp"

namespace refcnn {

struct Weight {
  /// No elements where an optional weight is absent.
  Tensor tensor;
  /// The checkpoint's key for exactly this tensor; empty where an importer derived it.
  std::string key;

  explicit operator bool() const { return tensor.size() > 0; }
};

enum class PadMode { kConstant, kReflect, kReplicate, kCircular };
constexpr auto names_of(PadMode) { return std::array{"zeros", "reflect", "replicate", "circular"}; }

struct Input {
  static constexpr std::array kNames = {"input"};
  Shape shape;

  static void fields(auto& op, auto&& field) { field("shape", op.shape); }
};

struct Constant {
  static constexpr std::array kNames = {"constant"};
  Weight value;

  static void fields(auto& op, auto&& field) { field("value", op.value); }
};

/// Over one to three spatial axes. The weight is [out, in / groups, kernel...].
struct Conv {
  static constexpr std::array kNames = {"conv"};
  Weight weight, bias;
  Shape stride, padding, dilation;
  int64_t groups = 1;
  PadMode padding_mode = PadMode::kConstant;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("stride", op.stride), field("padding", op.padding), field("dilation", op.dilation);
    field("groups", op.groups), field("padding_mode", op.padding_mode);
  }
};

/// The weight is [in, out / groups, kernel...]. `padding` crops the output, or widens it if
/// negative.
struct ConvTranspose {
  static constexpr std::array kNames = {"conv_transpose"};
  Weight weight, bias;
  Shape stride, padding, dilation, output_padding;
  int64_t groups = 1;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("stride", op.stride), field("padding", op.padding), field("dilation", op.dilation);
    field("output_padding", op.output_padding), field("groups", op.groups);
  }
};

/// Over the last axis. The weight is [out, in].
struct Linear {
  static constexpr std::array kNames = {"linear"};
  Weight weight, bias;

  static void fields(auto& op, auto&& field) { field("weight", op.weight), field("bias", op.bias); }
};

/// The product of two inputs of rank 2 or more, whose leading axes broadcast.
struct MatMul {
  static constexpr std::array kNames = {"matmul"};

  static void fields(auto&, auto&&) {}
};

struct BatchNorm {
  static constexpr std::array kNames = {"batch_norm"};
  Weight weight, bias, running_mean, running_var;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("running_mean", op.running_mean), field("running_var", op.running_var);
    field("eps", op.eps);
  }
};

/// Instance norm is this with one group for each channel. Weight and bias go by channel.
struct GroupNorm {
  static constexpr std::array kNames = {"group_norm"};
  Weight weight, bias;
  int64_t num_groups = 0;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("num_groups", op.num_groups), field("eps", op.eps);
  }
};

/// Over axis `dim` and all after it. Weight and bias have one value for each element of those.
struct LayerNorm {
  static constexpr std::array kNames = {"layer_norm"};
  Weight weight, bias;
  int64_t dim = -1;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias), field("dim", op.dim), field("eps", op.eps);
  }
};

/// x where it is positive, else x times a slope: one for all, or one for each channel.
struct PRelu {
  static constexpr std::array kNames = {"prelu"};
  Weight weight;

  static void fields(auto& op, auto&& field) { field("weight", op.weight); }
};

/// A function of each element alone. make_unary() gives the parameters their defaults.
struct Unary {
  // clang-format off
  enum Kind {
    kIdentity, kRelu, kRelu6, kClamp, kLeakyRelu, kElu, kSelu, kSigmoid, kHardSigmoid, kHardSwish,
    kSilu, kTanh, kGelu, kGeluTanh, kMish, kSoftplus, kSqrt, kRsqrt, kExp, kLog, kErf, kNeg, kAbs,
    kReciprocal, kFloor, kCeil };
  static constexpr std::array kNames = {
    "identity", "relu", "relu6", "clamp", "leaky_relu", "elu", "selu", "sigmoid", "hardsigmoid",
    "hardswish", "silu", "tanh", "gelu", "gelu_tanh", "mish", "softplus", "sqrt", "rsqrt", "exp",
    "log", "erf", "neg", "abs", "reciprocal", "floor", "ceil"};
  // clang-format on
  Kind kind = kIdentity;
  double alpha = 0, beta = 0;

  static void fields(auto& op, auto&& field) {
    if (op.kind == kClamp) field("min", op.alpha), field("max", op.beta);
    if (op.kind == kLeakyRelu) field("negative_slope", op.alpha);
    if (op.kind == kElu) field("alpha", op.alpha);
    if (op.kind == kSelu) field("alpha", op.alpha), field("scale", op.beta);
    if (op.kind == kHardSigmoid) field("slope", op.alpha), field("offset", op.beta);
    if (op.kind == kSoftplus) field("beta", op.alpha), field("threshold", op.beta);
  }
};

/// A function of two inputs, which broadcast as in NumPy.
struct Binary {
  enum Kind { kAdd, kSub, kMul, kDiv, kMin, kMax, kPow };
  static constexpr std::array kNames = {"add", "sub", "mul", "div", "minimum", "maximum", "pow"};
  Kind kind = kAdd;

  static void fields(auto&, auto&&) {}
};

/// Over one to three spatial axes. The stride is the kernel's size by default.
struct Pool {
  enum Kind { kMax, kAverage };
  static constexpr std::array kNames = {"max_pool", "avg_pool"};
  Kind kind = kMax;
  Shape kernel_size, stride, padding, dilation;
  bool ceil_mode = false;
  bool count_include_pad = true;

  static void fields(auto& op, auto&& field) {
    field("kernel_size", op.kernel_size), field("stride", op.stride);
    field("padding", op.padding), field("dilation", op.dilation), field("ceil_mode", op.ceil_mode);
    if (op.kind == kAverage) field("count_include_pad", op.count_include_pad);
  }
};

struct AdaptivePool {
  enum Kind { kMax, kAverage };
  static constexpr std::array kNames = {"adaptive_max_pool", "adaptive_avg_pool"};
  Kind kind = kAverage;
  Shape output_size;

  static void fields(auto& op, auto&& field) { field("output_size", op.output_size); }
};

/// Either `size` or `scale_factor`, for the spatial axes or for all. The defaults are PyTorch's
/// "nearest"; its "bilinear" is kLinear with kHalfPixel or kAlignCorners.
struct Resize {
  static constexpr std::array kNames = {"resize"};
  enum class Mode { kNearest, kLinear, kCubic };
  /// Where output index i lies in the input, as ONNX's coordinate_transformation_mode defines it.
  enum class Coordinates { kAsymmetric, kHalfPixel, kPytorchHalfPixel, kAlignCorners };
  enum class Rounding { kFloor, kCeil, kHalfDown, kHalfUp };

  Shape size;
  std::vector<double> scale_factor;
  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kAsymmetric;
  Rounding rounding = Rounding::kFloor;
  double cubic_coefficient = -0.75;
  /// Drops the taps outside the input and rescales the rest, where the default repeats the border.
  bool exclude_outside = false;
  /// Widens the filter when shrinking. PyTorch's also excludes the outside, and its cubic is -0.5.
  bool antialias = false;

  static void fields(auto& op, auto&& field) {
    field("size", op.size), field("scale_factor", op.scale_factor), field("mode", op.mode);
    field("coordinates", op.coordinates), field("rounding", op.rounding);
    field("cubic_coefficient", op.cubic_coefficient), field("exclude_outside", op.exclude_outside);
    field("antialias", op.antialias);
  }
};
constexpr auto names_of(Resize::Mode) { return std::array{"nearest", "linear", "cubic"}; }
constexpr auto names_of(Resize::Coordinates) {
  return std::array{"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"};
}
constexpr auto names_of(Resize::Rounding) {
  return std::array{"floor", "ceil", "half_down", "half_up"};
}

/// Over the axes `dim`, or over all where it is empty.
struct Reduce {
  enum Kind { kSum, kMean, kMax, kMin, kL2 };
  static constexpr std::array kNames = {"sum", "mean", "amax", "amin", "l2_norm"};
  Kind kind = kSum;
  Shape dim;
  bool keepdim = false;

  static void fields(auto& op, auto&& field) { field("dim", op.dim), field("keepdim", op.keepdim); }
};

struct Softmax {
  enum Kind { kPlain, kLog };
  static constexpr std::array kNames = {"softmax", "log_softmax"};
  Kind kind = kPlain;
  int64_t dim = 1;

  static void fields(auto& op, auto&& field) { field("dim", op.dim); }
};

struct Concat {
  static constexpr std::array kNames = {"concat"};
  int64_t dim = 1;

  static void fields(auto& op, auto&& field) { field("dim", op.dim); }
};

/// Python's start:end:step on one axis; the step may be negative.
struct Slice {
  static constexpr std::array kNames = {"slice"};
  static constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
  int64_t dim = 1;
  int64_t start = 0, end = kEnd, step = 1;

  static void fields(auto& op, auto&& field) {
    field("dim", op.dim), field("start", op.start), field("end", op.end), field("step", op.step);
  }
};

/// Picks the listed positions of one axis; a negative one counts from the end.
struct IndexSelect {
  static constexpr std::array kNames = {"index_select"};
  int64_t dim = 1;
  Shape indices;

  static void fields(auto& op, auto&& field) { field("dim", op.dim), field("indices", op.indices); }
};

/// Amounts for the last axes; in a graph, for all. A negative amount crops, before any padding.
struct Pad {
  static constexpr std::array kNames = {"pad"};
  Shape before, after;
  PadMode mode = PadMode::kConstant;
  double value = 0;

  static void fields(auto& op, auto&& field) {
    field("before", op.before), field("after", op.after);
    field("mode", op.mode), field("value", op.value);
  }
};

/// Tiles each axis.
struct Repeat {
  static constexpr std::array kNames = {"repeat"};
  Shape repeats;

  static void fields(auto& op, auto&& field) { field("repeats", op.repeats); }
};

/// In `shape`, 0 keeps the input's size on that axis and -1 takes what is left.
struct Reshape {
  enum Kind { kReshape, kFlatten };
  static constexpr std::array kNames = {"reshape", "flatten"};
  Kind kind = kReshape;
  Shape shape;
  int64_t start_dim = 1, end_dim = -1;

  static void fields(auto& op, auto&& field) {
    if (op.kind == kReshape) field("shape", op.shape);
    if (op.kind == kFlatten) field("start_dim", op.start_dim), field("end_dim", op.end_dim);
  }
};

/// Axis i of the output is axis `dims[i]` of the input.
struct Permute {
  static constexpr std::array kNames = {"permute"};
  Shape dims;

  static void fields(auto& op, auto&& field) { field("dims", op.dims); }
};

using Op = std::variant<Input, Constant, Conv, ConvTranspose, Linear, MatMul, BatchNorm, GroupNorm,
                        LayerNorm, PRelu, Unary, Binary, Pool, AdaptivePool, Resize, Reduce,
                        Softmax, Concat, Slice, IndexSelect, Pad, Repeat, Reshape, Permute>;

/// With PyTorch's default parameters.
Unary make_unary(Unary::Kind kind);

/// The op's name in a description.
std::string_view op_name(const Op& op);

/// Every name that op_name() can give.
std::vector<std::string> op_names();

/// The op of that name with its default attributes, if there is one.
std::optional<Op> make_op(std::string_view name);

/// The op's weights that are present, each with its field's name.
std::vector<std::pair<std::string_view, const Weight*>> weights_of(const Op& op);

}  // namespace refcnn
