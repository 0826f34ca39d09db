#include "emit/layers.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "emit/tensors.hpp"

namespace refcnn::emit {
namespace {

using std::to_string;

struct LayerWriter {
  Writer& writer;
  const Node& node;
  const FusedLayer& layer;
  const std::vector<Operand>& inputs;

  const CTensor& x() const { return inputs[0].value; }
  size_t rank() const { return node.shape.size(); }
  CTensor plain(const CTensor& value) const {
    return arranged(writer, value, plain_order(value.shape.size()));
  }

  CTensor elementwise_result() const { return elementwise_room(writer, node, inputs); }

  CTensor by_formula(const Formula& formula) const {
    CTensor y = elementwise_result();
    std::vector<Place> operands;
    for (const Operand& input : inputs) operands.push_back(place_over(input.value, node.shape));
    each_element(writer, place_over(y, node.shape), formula, operands, node.shape);
    return y;
  }

  /// The same elements in row-major order, under the layer's shape.
  CTensor reshaped(const CTensor& value) const {
    const CTensor in = plain(value);
    return {in.pointer, node.shape, plain_order(rank()), in.buffer, in.dtype};
  }

  CTensor reduced_integers(const Reduce& op, const CTensor& y) const {
    const auto [least, greatest] = integer_range(y.dtype);
    const int64_t start = op.kind == Reduce::kMax ? least : op.kind == Reduce::kMin ? greatest : 0;
    each_element(writer, place_over(y, y.shape), {integer_literal(start)}, {}, y.shape);
    const Binary step{op.kind == Reduce::kMax   ? Binary::kMax
                      : op.kind == Reduce::kMin ? Binary::kMin
                                                : Binary::kAdd};
    const Place sums = place_over(y, x().shape);
    each_element(writer, sums, formula_of(step), {sums, place_over(x(), x().shape)}, x().shape);
    return op.keepdim ? y : reshaped(y);
  }

  /// A list that goes along the axes from `first` to `last` of the output.
  CTensor constant_along(const std::string& role, const std::vector<double>& values, size_t first,
                         size_t last) const {
    Shape shape(rank(), 1);
    for (size_t axis = first; axis < last && values.size() > 1; ++axis)
      shape[axis] = node.shape[axis];
    return writer.constant(role, shape, values);
  }

  template <class NormOp>
  CTensor normalized(const NormOp& op, int64_t size, size_t first, size_t last) const {
    const CTensor in = plain(x());
    CTensor y =
        inputs[0].is_spent || in.buffer != x().buffer ? in : writer.allocate(node.shape, in.order);
    writer.call("standardize", {writer.use(y), writer.use(in), to_string(y.size() / size),
                                to_string(size), writer.number(op.eps)});
    const auto apply = [&](const char* function, const char* role, const Weight& weight) {
      if (!weight) return;
      combine(writer, function, y, y,
              constant_along(role, weight.tensor.to_vector<double>(), first, last), y.shape);
    };
    apply("mul", "weight", op.weight);
    apply("add", "bias", op.bias);
    return y;
  }

  /// From PyTorch's order to [taps][groups][inputs][outputs], with the layer's scale folded in.
  CTensor packed_weights(const Tensor& tensor, int64_t groups, bool transposed) const {
    const std::vector<double> values = tensor.to_vector<double>();
    const int64_t taps = element_count(tensor.shape(), 2, tensor.rank());
    const int64_t outs = std::ssize(layer.scale) / groups;
    const int64_t ins = tensor.size() / (taps * groups * outs);
    const Shape shape = {taps, groups, ins, outs};
    std::vector<double> packed;
    Shape i(4, 0);
    do {
      const int64_t pair =
          transposed ? (i[1] * ins + i[2]) * outs + i[3] : (i[1] * outs + i[3]) * ins + i[2];
      packed.push_back(values[pair * taps + i[0]] * layer.scale[i[1] * outs + i[3]]);
    } while (next_index(i, shape));
    return writer.constant("weight", shape, packed);
  }

  CTensor bias() const { return writer.constant("bias", {std::ssize(layer.shift)}, layer.shift); }

  CTensor dense(const Tensor& weight, const Shape& order) const {
    const CTensor in = arranged(writer, x(), order);
    CTensor y = writer.allocate(node.shape, order);
    writer.call("dense", {writer.use(y), writer.use(in), packed_weights(weight, 1, false).pointer,
                          bias().pointer, to_string(y.size() / weight.shape()[0]),
                          to_string(weight.shape()[1]), to_string(weight.shape()[0])});
    return y;
  }

  template <class ConvOp>
  CTensor convolved(const ConvOp& op, const CTensor& in, const Shape& padding) const {
    constexpr bool kTransposed = std::is_same_v<ConvOp, ConvTranspose>;
    const Shape strides = in.strides();
    std::string sizes = fmt::format(
        "{{\n      .batch = {}, .groups = {}, .inputs = {}, .outputs = {}, .sample_step = {},\n"
        "      .channel_step = {}, .transposed = {:d}",
        in.shape[0], op.groups, in.shape[1] / op.groups, node.shape[1] / op.groups, strides[0],
        strides[1], kTransposed);
    int64_t axis = std::ssize(op.stride) - 3;
    for (const char* name : {"depth", "height", "width"}) {
      sizes += fmt::format(",\n      .{} = ", name);
      sizes += axis < 0 ? "{1, 1, 1, 1, 1, 0, 0}"
                        : fmt::format("{{{}, {}, {}, {}, {}, {}, {}}}", in.shape[axis + 2],
                                      node.shape[axis + 2], op.weight.tensor.shape()[axis + 2],
                                      op.stride[axis], op.dilation[axis], padding[axis],
                                      strides[axis + 2]);
      ++axis;
    }
    const std::string name = writer.define("convolution", "sizes", sizes + "}");
    CTensor y = writer.allocate(node.shape, channels_last_order(rank()));
    writer.call("conv", {writer.use(y), writer.use(in),
                         packed_weights(op.weight.tensor, op.groups, kTransposed).pointer,
                         bias().pointer, "&" + name});
    return y;
  }

  template <class SeparableOp>
  CTensor separable(const SeparableOp& op, bool largest) const {
    std::vector<Taps> taps;
    for (size_t axis = 0; axis < rank(); ++axis)
      taps.push_back(axis_taps(op, axis, x().shape, node.shape));
    return resampled(writer, x(), taps, largest, largest ? -HUGE_VAL : 0);
  }

  CTensor operator()(const Input& /*op*/) const { fail("an input is given, not computed"); }

  CTensor operator()(const Lookup& /*op*/) const { fail("a lookup is a quantized layer"); }

  CTensor operator()(const Constant& op) const {
    if (!node.element.is_real()) return writer.integer_constant("value", op.value.tensor);
    return writer.constant("value", node.shape, op.value.tensor.to_vector<double>());
  }

  CTensor operator()(const Conv& op) const {
    const auto all = [](const Shape& values, int64_t wanted) {
      return std::count(values.begin(), values.end(), wanted) == std::ssize(values);
    };
    const Tensor& weight = op.weight.tensor;
    if (op.groups == 1 && all(op.stride, 1) && all(op.padding, 0) &&
        element_count(weight.shape(), 2, weight.rank()) == 1) {
      return dense(weight, channels_last_order(rank()));
    }
    if (op.padding_mode == PadMode::kConstant) return convolved(op, x(), op.padding);
    return convolved(
        op, gathered(writer, x(), index_maps(pad_of(op.padding, op.padding_mode), x().shape)),
        Shape(rank(), 0));
  }

  CTensor operator()(const ConvTranspose& op) const { return convolved(op, x(), op.padding); }
  CTensor operator()(const Linear& op) const {
    return dense(op.weight.tensor, plain_order(rank()));
  }

  CTensor operator()(const MatMul& /*op*/) const {
    const CTensor a = plain(x());
    const CTensor b = plain(inputs[1].value);
    const Shape batch(node.shape.begin(), node.shape.end() - 2);
    const auto step = [&](const CTensor& value, size_t axis) {
      const auto matrix = value.shape.end() - 2;
      return broadcast_strides({value.shape.begin(), matrix}, batch)[axis] * matrix[0] * matrix[1];
    };
    std::vector<Axis> axes;
    for (size_t axis = 0; axis < batch.size(); ++axis)
      axes.push_back({batch[axis], 0, step(a, axis), step(b, axis)});
    CTensor y = writer.allocate(node.shape, plain_order(rank()));
    writer.call("matmul", {writer.use(y), writer.use(a), writer.use(b),
                           to_string(node.shape[rank() - 2]), to_string(a.shape.back()),
                           to_string(node.shape.back()), writer.define_axes(axes)});
    return y;
  }

  CTensor operator()(const BatchNorm& /*op*/) const {
    CTensor y = elementwise_result();
    combine(writer, "mul", y, x(), constant_along("scale", layer.scale, 1, 2), y.shape);
    combine(writer, "add", y, y, constant_along("shift", layer.shift, 1, 2), y.shape);
    return y;
  }

  CTensor operator()(const GroupNorm& op) const {
    return normalized(op, x().size() / node.shape[0] / op.num_groups, 1, 2);
  }

  CTensor operator()(const LayerNorm& op) const {
    return normalized(op, element_count(node.shape, op.dim, std::ssize(node.shape)), op.dim,
                      rank());
  }

  CTensor operator()(const PRelu& op) const {
    CTensor y = elementwise_result();
    combine(writer, "prelu", y, x(),
            constant_along("slope", op.weight.tensor.to_vector<double>(), 1, 2), y.shape);
    return y;
  }

  CTensor operator()(const Unary& op) const {
    if (!x().is_real()) return by_formula(formula_of(op));
    CTensor y = elementwise_result();
    activate(writer, op, y, x());
    return y;
  }

  CTensor operator()(const Binary& op) const {
    if (!x().is_real()) return by_formula(formula_of(op));
    CTensor y = elementwise_result();
    combine(writer, std::string(op_name(op)), y, x(), inputs[1].value, y.shape);
    return y;
  }

  CTensor operator()(const Compare& op) const { return by_formula(formula_of(op)); }
  CTensor operator()(const Select& /*op*/) const { return by_formula({"{0} ? {1} : {2}"}); }
  CTensor operator()(const Cast& op) const { return by_formula(formula_of(op, x().dtype, writer)); }

  CTensor operator()(const Pool& op) const { return separable(op, op.kind == Pool::kMax); }
  CTensor operator()(const AdaptivePool& op) const {
    return separable(op, op.kind == AdaptivePool::kMax);
  }
  CTensor operator()(const Resize& op) const { return separable(op, false); }

  CTensor operator()(const Reduce& op) const {
    Shape kept = x().shape;
    for (const int64_t axis : op.dim) kept[axis] = 1;
    CTensor y = writer.allocate(kept, x().order, x().dtype);
    if (!y.is_real()) return reduced_integers(op, y);
    const double start = op.kind == Reduce::kMax   ? -HUGE_VAL
                         : op.kind == Reduce::kMin ? HUGE_VAL
                                                   : 0;
    writer.call("fill", {writer.use(y), to_string(y.size()), writer.number(start)});
    constexpr std::array kSteps = {"add", "add", "maximum", "minimum", "add_square"};
    static_assert(kSteps.size() == Reduce::kNames.size());
    combine(writer, kSteps[op.kind], y, y, x(), x().shape);
    if (op.kind == Reduce::kL2) activate(writer, make_unary(Unary::kSqrt), y, y);
    if (op.kind == Reduce::kMean) {
      combine(writer, "div", y, y,
              writer.constant("count", {}, {double(x().size()) / double(y.size())}), kept);
    }
    return op.keepdim ? y : reshaped(y);
  }

  CTensor operator()(const ArgMax& op) const {
    Shape kept = x().shape;
    kept[op.dim] = 1;
    const CTensor y = writer.allocate(kept, x().order, DType::kInt64);
    const int64_t size = x().shape[op.dim], inner = x().strides()[op.dim];
    const std::string in = writer.use(x());
    const auto at = [&](const char* k) {
      return fmt::format("({})[first + {} * {}]", in, k, inner);
    };
    writer.statement(fmt::format("  for (long line = 0; line < {}; ++line) {{\n"
                                 "    const long first = line / {} * {} + line % {};\n"
                                 "    long best = 0;\n"
                                 "    for (long k = 1; k < {}{}; ++k)\n"
                                 "      if (!({} {} {})) best = k;\n"
                                 "    ({})[line] = best;\n  }}\n",
                                 y.size(), inner, size * inner, inner, size,
                                 x().is_real() ? " && !isnan(" + at("best") + ")" : "", at("k"),
                                 op.kind == ArgMax::kMax ? "<=" : ">=", at("best"), writer.use(y)),
                     {});
    return op.keepdim ? y : reshaped(y);
  }

  CTensor operator()(const Softmax& op) const {
    CTensor y = elementwise_result();
    const int64_t size = node.shape[op.dim];
    const int64_t inner = x().strides()[op.dim];
    writer.call("softmax",
                {writer.use(y), writer.use(x()), to_string(y.size() / (size * inner)),
                 to_string(size), to_string(inner), op.kind == Softmax::kLog ? "1" : "0"});
    return y;
  }

  CTensor operator()(const Concat& op) const {
    CTensor y = writer.allocate(node.shape, x().order, x().dtype);
    Place to{y, 0, y.strides()};
    for (const Operand& input : inputs) {
      copy(writer, to, {input.value, 0, input.value.strides()}, input.value.shape);
      to.offset += input.value.shape[op.dim] * to.strides[op.dim];
    }
    return y;
  }

  CTensor operator()(const Slice& op) const {
    Place from{x(), 0, x().strides()};
    from.offset = slice_range(op, x().shape[op.dim]).first * from.strides[op.dim];
    from.strides[op.dim] *= op.step;
    CTensor y = writer.allocate(node.shape, x().order, x().dtype);
    copy(writer, {y, 0, y.strides()}, from, node.shape);
    return y;
  }

  CTensor operator()(const IndexSelect& op) const {
    return gathered(writer, x(), index_maps(op, x().shape));
  }
  CTensor operator()(const Repeat& op) const {
    return gathered(writer, x(), index_maps(op, x().shape));
  }
  CTensor operator()(const Pad& op) const {
    return gathered(writer, x(), index_maps(op, x().shape), op.value);
  }

  CTensor operator()(const Reshape& /*op*/) const { return reshaped(x()); }

  CTensor operator()(const Permute& op) const {
    CTensor y{x().pointer, node.shape, {}, x().buffer, x().dtype};
    for (const int64_t axis : x().order) {
      y.order.push_back(std::find(op.dims.begin(), op.dims.end(), axis) - op.dims.begin());
    }
    return y;
  }
};

}  // namespace

CTensor elementwise_room(Writer& writer, const Node& node, const std::vector<Operand>& inputs) {
  Shape order = plain_order(node.shape.size());
  for (auto input = inputs.rbegin(); input != inputs.rend(); ++input) {
    if (input->value.shape != node.shape) continue;
    if (input->is_spent && input->value.dtype == node.element.dtype) return input->value;
    order = input->value.order;
  }
  return writer.allocate(node.shape, order, node.element.dtype);
}

CTensor write_layer(Writer& writer, const Node& node, const FusedLayer& layer,
                    const std::vector<Operand>& inputs) {
  return std::visit(LayerWriter{writer, node, layer, inputs}, node.op);
}

}  // namespace refcnn::emit
