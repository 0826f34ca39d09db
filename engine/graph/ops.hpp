// The operations that a graph is made of: few, general and plain data.
//
// Each op says what it is, once, for all the code that treats ops alike:
//   kNames   its names in a description, indexed by `kind` where it has one
//   kTraits  its role, its number of inputs and the type that it gives
//   fields   its attributes and weights, for JSON in both directions
//   mixes    whether an output depends on where it lies along an axis of the input, or on its
//            neighbours there. Elementwise ops do not state it
//   terms    how many inputs go into each output. Only ops that combine state it
//   takes_integers  where an op that does arithmetic can do it on integers and booleans too
//   requantize  where an op can compute on quantized values: how it makes its own. Without one, an
//            op sees only the stored integers
// Layouts are PyTorch's: NCHW data and OIHW weights.
//
// An op is written loosely and completed by resolve(): an empty list takes its default, one value
// stands for every spatial axis, and a negative axis counts from the end. In a graph, `padding`
// holds the starts of all spatial axes and then their ends: top, left, bottom, right.
#pragma once

#include <algorithm>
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

enum class Role {
  kSource,
  /// Copies elements of any type.
  kMoves,
  /// Each output is a function of the inputs at its own position. The inputs broadcast.
  kElementwise,
  /// Each output is made of many inputs.
  kCombines,
};

struct Traits {
  static constexpr int kAnyNumber = -1;

  Role role;
  int inputs = 1;
  /// Whether axis 1 holds channels, and those after it space.
  bool channels_first = false;
  /// Whether its terms are products, which are what FLOPs count.
  bool multiplies = false;
  /// Empty for the type of its last input.
  std::optional<DType> gives;
};

enum class PadMode { kConstant, kReflect, kReplicate, kCircular };
constexpr auto names_of(PadMode) { return std::array{"zeros", "reflect", "replicate", "circular"}; }

struct Input {
  static constexpr std::array kNames = {"input"};
  static constexpr Traits kTraits = {.role = Role::kSource, .inputs = 0};
  Shape shape;
  ElementType element;

  static void fields(auto& op, auto&& field) { field("shape", op.shape); }
};

struct Constant {
  static constexpr std::array kNames = {"constant"};
  static constexpr Traits kTraits = {.role = Role::kSource, .inputs = 0};
  Weight value;
  /// What the values are taken as, however the tensor stores them.
  DType dtype = DType::kFloat32;
  std::optional<Quantization> quantization;

  static void fields(auto& op, auto&& field) {
    field("value", op.value), field("dtype", op.dtype), field("quantization", op.quantization);
  }
};

/// Makes a layer with weights a quantized one. Its weight is then int8 or uint8, and its bias is
/// int32 at the input's scale times the weight's.
struct QuantizedWeights {
  /// One value, or one for each output channel. Zero points may be absent.
  Weight scale, zero_point;
};

void quantized_fields(auto& op, auto&& field) {
  field("requantize", op.requantize);
  if (!op.requantize) return;
  field("weight_scale", op.quantized.scale), field("weight_zero_point", op.quantized.zero_point);
}

/// Over one to three spatial axes. The weight is [out, in / groups, kernel...].
struct Conv {
  static constexpr std::array kNames = {"conv"};
  static constexpr Traits kTraits = {
      .role = Role::kCombines, .channels_first = true, .multiplies = true};
  Weight weight, bias;
  Shape stride, padding, dilation;
  int64_t groups = 1;
  PadMode padding_mode = PadMode::kConstant;
  std::optional<Requantization> requantize;
  QuantizedWeights quantized;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("stride", op.stride), field("padding", op.padding), field("dilation", op.dilation);
    field("groups", op.groups), field("padding_mode", op.padding_mode);
    quantized_fields(op, field);
  }
  bool mixes(int64_t axis, int64_t) const { return axis > 0; }
  int64_t terms(const Shape&, const Shape& out) const { return weight.tensor.size() / out[1]; }
};

/// The weight is [in, out / groups, kernel...]. `padding` crops the output, or widens it if
/// negative.
struct ConvTranspose {
  static constexpr std::array kNames = {"conv_transpose"};
  static constexpr Traits kTraits = {
      .role = Role::kCombines, .channels_first = true, .multiplies = true};
  Weight weight, bias;
  Shape stride, padding, dilation, output_padding;
  int64_t groups = 1;
  std::optional<Requantization> requantize;
  QuantizedWeights quantized;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("stride", op.stride), field("padding", op.padding), field("dilation", op.dilation);
    field("output_padding", op.output_padding), field("groups", op.groups);
    quantized_fields(op, field);
  }
  bool mixes(int64_t axis, int64_t) const { return axis > 0; }
  int64_t terms(const Shape&, const Shape& out) const { return weight.tensor.size() / out[1]; }
};

/// Over the last axis. The weight is [out, in].
struct Linear {
  static constexpr std::array kNames = {"linear"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .multiplies = true};
  Weight weight, bias;
  std::optional<Requantization> requantize;
  QuantizedWeights quantized;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    quantized_fields(op, field);
  }
  bool mixes(int64_t axis, int64_t rank) const { return axis == rank - 1; }
  int64_t terms(const Shape& in, const Shape&) const { return in.back(); }
};

/// The product of two inputs of rank 2 or more, whose leading axes broadcast.
struct MatMul {
  static constexpr std::array kNames = {"matmul"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .inputs = 2, .multiplies = true};

  static void fields(auto&, auto&&) {}
  bool mixes(int64_t axis, int64_t rank) const { return axis >= rank - 2; }
  int64_t terms(const Shape& in, const Shape&) const { return in.back(); }
};

struct BatchNorm {
  static constexpr std::array kNames = {"batch_norm"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .channels_first = true};
  Weight weight, bias, running_mean, running_var;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("running_mean", op.running_mean), field("running_var", op.running_var);
    field("eps", op.eps);
  }
  bool mixes(int64_t axis, int64_t) const { return axis == 1; }
  int64_t terms(const Shape&, const Shape&) const { return 1; }
};

/// Instance norm is this with one group for each channel. Weight and bias go by channel.
struct GroupNorm {
  static constexpr std::array kNames = {"group_norm"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .channels_first = true};
  Weight weight, bias;
  int64_t num_groups = 0;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias);
    field("num_groups", op.num_groups), field("eps", op.eps);
  }
  bool mixes(int64_t axis, int64_t) const { return axis > 0; }
  int64_t terms(const Shape& in, const Shape&) const {
    return element_count(in) / in[0] / num_groups;
  }
};

/// Over axis `dim` and all after it. Weight and bias have one value for each element of those.
struct LayerNorm {
  static constexpr std::array kNames = {"layer_norm"};
  static constexpr Traits kTraits = {Role::kCombines};
  Weight weight, bias;
  int64_t dim = -1;
  double eps = 1e-5;

  static void fields(auto& op, auto&& field) {
    field("weight", op.weight), field("bias", op.bias), field("dim", op.dim), field("eps", op.eps);
  }
  bool mixes(int64_t axis, int64_t) const { return axis >= dim; }
  int64_t terms(const Shape& in, const Shape&) const {
    return element_count(in, dim, std::ssize(in));
  }
};

/// x where it is positive, else x times a slope: one for all, or one for each channel.
struct PRelu {
  static constexpr std::array kNames = {"prelu"};
  static constexpr Traits kTraits = {Role::kCombines};
  Weight weight;

  static void fields(auto& op, auto&& field) { field("weight", op.weight); }
  bool mixes(int64_t axis, int64_t) const { return axis == 1 && weight.tensor.size() > 1; }
  int64_t terms(const Shape&, const Shape&) const { return 1; }
};

/// A function of each element alone. make_unary() gives the parameters their defaults.
struct Unary {
  // clang-format off
  enum Kind {
    kIdentity, kRelu, kRelu6, kClamp, kLeakyRelu, kElu, kSelu, kSigmoid, kHardSigmoid, kHardSwish,
    kSilu, kTanh, kGelu, kGeluTanh, kMish, kSoftplus, kSqrt, kRsqrt, kExp, kLog, kErf, kNeg, kAbs,
    kReciprocal, kFloor, kCeil, kRound, kTrunc, kLog1p, kExpm1, kLog2, kLog10, kSin, kCos };
  static constexpr std::array kNames = {
    "identity", "relu", "relu6", "clamp", "leaky_relu", "elu", "selu", "sigmoid", "hardsigmoid",
    "hardswish", "silu", "tanh", "gelu", "gelu_tanh", "mish", "softplus", "sqrt", "rsqrt", "exp",
    "log", "erf", "neg", "abs", "reciprocal", "floor", "ceil", "round", "trunc", "log1p", "expm1",
    "log2", "log10", "sin", "cos"};
  // clang-format on
  static constexpr Traits kTraits = {Role::kElementwise};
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
  bool is_clamp() const { return kind == kRelu || kind == kRelu6 || kind == kClamp; }
  bool takes_integers() const {
    return is_clamp() || kind == kIdentity || kind == kNeg || kind == kAbs;
  }
};

/// A function of two inputs of one type, which broadcast as in NumPy. Integers wrap around, and
/// their quotient is rounded towards 0; one that is divided by 0 gives 0. `fmod` has the sign of
/// the first input, as in C, and `remainder` that of the second, as in Python.
struct Binary {
  enum Kind {
    kAdd,
    kSub,
    kMul,
    kDiv,
    kMin,
    kMax,
    kPow,
    kFloorDiv,
    kFmod,
    kRemainder,
    kAnd,
    kOr,
    kXor
  };
  static constexpr std::array kNames = {
      "add",          "sub",  "mul",       "div",         "minimum",    "maximum",    "pow",
      "floor_divide", "fmod", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"};
  static constexpr Traits kTraits = {.role = Role::kElementwise, .inputs = 2};
  Kind kind = kAdd;
  std::optional<Requantization> requantize;

  static void fields(auto& op, auto&& field) { field("requantize", op.requantize); }
  bool is_bitwise() const { return kind == kAnd || kind == kOr || kind == kXor; }
  bool takes_integers() const { return true; }
};

/// Of two inputs of one type. NaN is unequal to everything, and neither less nor greater.
struct Compare {
  enum Kind { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual };
  static constexpr std::array kNames = {"eq", "ne", "lt", "le", "gt", "ge"};
  static constexpr Traits kTraits = {
      .role = Role::kElementwise, .inputs = 2, .gives = DType::kBool};
  Kind kind = kEqual;

  static void fields(auto&, auto&&) {}
  bool takes_integers() const { return true; }
};

/// The second input where the first, which is boolean, holds; elsewhere the third.
struct Select {
  static constexpr std::array kNames = {"where"};
  static constexpr Traits kTraits = {.role = Role::kElementwise, .inputs = 3};

  static void fields(auto&, auto&&) {}
  bool takes_integers() const { return true; }
};

/// To a floating-point type: rounds to the nearest value of that type, which stays a real number.
/// To an integer type: rounds towards 0 and wraps around. NaN, and what not even int64 holds (for
/// int32: what it does not hold), become the least such integer before they wrap, as on x86.
///
/// With `requantize`, in place of `dtype`: quantizes real numbers, rescales quantized ones, and
/// takes plain integers of its type as stored ones. From a quantized value it gives the real
/// numbers, or to an integer type the stored ones.
struct Cast {
  static constexpr std::array kNames = {"cast"};
  static constexpr Traits kTraits = {Role::kElementwise};
  DType dtype = DType::kFloat32;
  std::optional<Requantization> requantize;

  static void fields(auto& op, auto&& field) {
    field("dtype", op.dtype), field("requantize", op.requantize);
  }
  bool takes_integers() const { return true; }
};

/// Any function of a quantized value. The table has a stored result for each of the 256 stored
/// inputs, from the least on; `requantize` says only what the results stand for.
struct Lookup {
  static constexpr std::array kNames = {"lookup"};
  static constexpr Traits kTraits = {Role::kElementwise};
  Weight table;
  std::optional<Requantization> requantize;

  static void fields(auto& op, auto&& field) {
    field("table", op.table), field("requantize", op.requantize);
  }
};

/// Over one to three spatial axes. The stride is the kernel's size by default.
struct Pool {
  enum Kind { kMax, kAverage };
  static constexpr std::array kNames = {"max_pool", "avg_pool"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .channels_first = true};
  Kind kind = kMax;
  Shape kernel_size, stride, padding, dilation;
  bool ceil_mode = false;
  bool count_include_pad = true;

  static void fields(auto& op, auto&& field) {
    field("kernel_size", op.kernel_size), field("stride", op.stride);
    field("padding", op.padding), field("dilation", op.dilation), field("ceil_mode", op.ceil_mode);
    if (op.kind == kAverage) field("count_include_pad", op.count_include_pad);
  }
  bool mixes(int64_t axis, int64_t) const { return axis > 1; }
  int64_t terms(const Shape&, const Shape&) const { return element_count(kernel_size); }
};

struct AdaptivePool {
  enum Kind { kMax, kAverage };
  static constexpr std::array kNames = {"adaptive_max_pool", "adaptive_avg_pool"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .channels_first = true};
  Kind kind = kAverage;
  Shape output_size;

  static void fields(auto& op, auto&& field) { field("output_size", op.output_size); }
  bool mixes(int64_t axis, int64_t) const { return axis > 1; }
  int64_t terms(const Shape& in, const Shape& out) const {
    return ceil_div(element_count(in), element_count(out));
  }
};

/// Either `size` or `scale_factor`, for the spatial axes or for all. The defaults are PyTorch's
/// "nearest"; its "bilinear" is kLinear with kHalfPixel or kAlignCorners.
struct Resize {
  static constexpr std::array kNames = {"resize"};
  static constexpr Traits kTraits = {Role::kCombines};
  enum class Mode { kNearest, kLinear, kCubic };
  /// Where output index i lies in the input, as ONNX's coordinate_transformation_mode defines it.
  enum class Coordinates { kAsymmetric, kHalfPixel, kPytorchHalfPixel, kAlignCorners };
  enum class Rounding { kFloor, kCeil, kHalfDown, kHalfUp };
  /// Whose floating-point steps decide the output's size and a tie between two nearest pixels.
  /// PyTorch multiplies by the input's size over the output's; ONNX Runtime divides by the inverse.
  enum class Arithmetic { kPytorch, kOnnx };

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
  Arithmetic arithmetic = Arithmetic::kPytorch;

  static void fields(auto& op, auto&& field) {
    field("size", op.size), field("scale_factor", op.scale_factor), field("mode", op.mode);
    field("coordinates", op.coordinates), field("rounding", op.rounding);
    field("cubic_coefficient", op.cubic_coefficient), field("exclude_outside", op.exclude_outside);
    field("antialias", op.antialias), field("arithmetic", op.arithmetic);
  }
  bool mixes(int64_t axis, int64_t rank) const {
    return axis >= rank - std::ssize(size) - std::ssize(scale_factor);
  }
  int64_t terms(const Shape& in, const Shape& out) const {
    return ceil_div(element_count(in), element_count(out));
  }
};
constexpr auto names_of(Resize::Mode) { return std::array{"nearest", "linear", "cubic"}; }
constexpr auto names_of(Resize::Coordinates) {
  return std::array{"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"};
}
constexpr auto names_of(Resize::Arithmetic) { return std::array{"pytorch", "onnx"}; }
constexpr auto names_of(Resize::Rounding) {
  return std::array{"floor", "ceil", "half_down", "half_up"};
}

/// Over the axes `dim`, or over all where it is empty.
struct Reduce {
  enum Kind { kSum, kMean, kMax, kMin, kL2 };
  static constexpr std::array kNames = {"sum", "mean", "amax", "amin", "l2_norm"};
  static constexpr Traits kTraits = {Role::kCombines};
  Kind kind = kSum;
  Shape dim;
  bool keepdim = false;
  std::optional<Requantization> requantize;

  static void fields(auto& op, auto&& field) {
    field("dim", op.dim), field("keepdim", op.keepdim), field("requantize", op.requantize);
  }
  bool mixes(int64_t axis, int64_t) const { return std::count(dim.begin(), dim.end(), axis) > 0; }
  int64_t terms(const Shape& in, const Shape& out) const {
    return element_count(in) / element_count(out);
  }
  bool takes_integers() const { return kind == kSum || kind == kMax || kind == kMin; }
};

/// The position of the first extreme along one axis. A NaN counts as the extreme.
struct ArgMax {
  enum Kind { kMax, kMin };
  static constexpr std::array kNames = {"argmax", "argmin"};
  static constexpr Traits kTraits = {.role = Role::kCombines, .gives = DType::kInt64};
  Kind kind = kMax;
  int64_t dim = 1;
  bool keepdim = false;

  static void fields(auto& op, auto&& field) { field("dim", op.dim), field("keepdim", op.keepdim); }
  bool mixes(int64_t axis, int64_t) const { return axis == dim; }
  int64_t terms(const Shape& in, const Shape&) const { return in[dim]; }
  bool takes_integers() const { return true; }
};

struct Softmax {
  enum Kind { kPlain, kLog };
  static constexpr std::array kNames = {"softmax", "log_softmax"};
  static constexpr Traits kTraits = {Role::kCombines};
  Kind kind = kPlain;
  int64_t dim = 1;
  std::optional<Requantization> requantize;

  static void fields(auto& op, auto&& field) {
    field("dim", op.dim), field("requantize", op.requantize);
  }
  bool mixes(int64_t axis, int64_t) const { return axis == dim; }
  int64_t terms(const Shape& in, const Shape&) const { return in[dim]; }
};

struct Concat {
  static constexpr std::array kNames = {"concat"};
  static constexpr Traits kTraits = {.role = Role::kMoves, .inputs = Traits::kAnyNumber};
  int64_t dim = 1;

  static void fields(auto& op, auto&& field) { field("dim", op.dim); }
  bool mixes(int64_t axis, int64_t) const { return axis == dim; }
};

/// Python's start:end:step on one axis; the step may be negative.
struct Slice {
  static constexpr std::array kNames = {"slice"};
  static constexpr Traits kTraits = {Role::kMoves};
  static constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
  int64_t dim = 1;
  int64_t start = 0, end = kEnd, step = 1;

  static void fields(auto& op, auto&& field) {
    field("dim", op.dim), field("start", op.start), field("end", op.end), field("step", op.step);
  }
  bool mixes(int64_t axis, int64_t) const {
    // x[:] takes everything at any size; x[:1] does so only while the size is 1.
    return axis == dim && !(start == 0 && step == 1 && end >= std::numeric_limits<int>::max());
  }
};

/// Picks the listed positions of one axis; a negative one counts from the end.
struct IndexSelect {
  static constexpr std::array kNames = {"index_select"};
  static constexpr Traits kTraits = {Role::kMoves};
  int64_t dim = 1;
  Shape indices;

  static void fields(auto& op, auto&& field) { field("dim", op.dim), field("indices", op.indices); }
  bool mixes(int64_t axis, int64_t) const { return axis == dim; }
};

/// Amounts for the last axes; in a graph, for all. A negative amount crops, before any padding.
struct Pad {
  static constexpr std::array kNames = {"pad"};
  static constexpr Traits kTraits = {Role::kMoves};
  Shape before, after;
  PadMode mode = PadMode::kConstant;
  double value = 0;

  static void fields(auto& op, auto&& field) {
    field("before", op.before), field("after", op.after);
    field("mode", op.mode), field("value", op.value);
  }
  bool mixes(int64_t axis, int64_t) const { return before[axis] != 0 || after[axis] != 0; }
};

/// Tiles each axis.
struct Repeat {
  static constexpr std::array kNames = {"repeat"};
  static constexpr Traits kTraits = {Role::kMoves};
  Shape repeats;

  static void fields(auto& op, auto&& field) { field("repeats", op.repeats); }
  bool mixes(int64_t axis, int64_t) const { return repeats[axis] != 1; }
};

/// In `shape`, 0 keeps the input's size on that axis and -1 takes what is left.
struct Reshape {
  enum Kind { kReshape, kFlatten };
  static constexpr std::array kNames = {"reshape", "flatten"};
  static constexpr Traits kTraits = {Role::kMoves};
  Kind kind = kReshape;
  Shape shape;
  int64_t start_dim = 1, end_dim = -1;

  static void fields(auto& op, auto&& field) {
    if (op.kind == kReshape) field("shape", op.shape);
    if (op.kind == kFlatten) field("start_dim", op.start_dim), field("end_dim", op.end_dim);
  }
  bool mixes(int64_t, int64_t) const { return true; }
};

/// Axis i of the output is axis `dims[i]` of the input.
struct Permute {
  static constexpr std::array kNames = {"permute"};
  static constexpr Traits kTraits = {Role::kMoves};
  Shape dims;

  static void fields(auto& op, auto&& field) { field("dims", op.dims); }
  bool mixes(int64_t axis, int64_t) const { return dims[axis] != axis; }
};

using Op = std::variant<Input, Constant, Conv, ConvTranspose, Linear, MatMul, BatchNorm, GroupNorm,
                        LayerNorm, PRelu, Unary, Binary, Compare, Select, Cast, Lookup, Pool,
                        AdaptivePool, Resize, Reduce, ArgMax, Softmax, Concat, Slice, IndexSelect,
                        Pad, Repeat, Reshape, Permute>;

/// With PyTorch's default parameters.
Unary make_unary(Unary::Kind kind);

/// What the op states beside its struct.
Traits traits_of(const Op& op);
bool mixes_axis(const Op& op, int64_t axis, int64_t rank);
int64_t terms_of(const Op& op, const Shape& input, const Shape& output);
bool takes_integers(const Op& op);

/// Null where the op has none.
const Requantization* requantization_of(const Op& op);
/// Null where the op can have none.
std::optional<Requantization>* requantize_field(Op& op);

/// Whether the op is a T of this kind.
template <class T>
bool is_kind(const Op& op, typename T::Kind kind) {
  const T* known = std::get_if<T>(&op);
  return known != nullptr && known->kind == kind;
}

/// The op's name in a description.
std::string_view op_name(const Op& op);

/// Every name that op_name() can give.
std::vector<std::string> op_names();

/// The op of that name with its default attributes, if there is one.
std::optional<Op> make_op(std::string_view name);

/// The op's weights that are present, each with its field's name.
std::vector<std::pair<std::string_view, const Weight*>> weights_of(const Op& op);

}  // namespace refcnn
