#include "support/graphs.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dtype.hpp"
#include "support/support.hpp"

namespace refcnn::test {

Weight GraphMaker::weight(const Shape& shape, float low, float high) {
  return {random_tensor(shape, random_(), low, high)};
}

Tensor GraphMaker::integers(DType dtype, const Shape& shape) {
  const auto [least, greatest] = integer_range(dtype);
  Shape values(element_count(shape));
  for (int64_t& value : values) {
    const std::uint64_t high = random_();
    const auto any = static_cast<int64_t>(high << 32 | random_());
    value = chance(15) ? one_of({least, greatest}) : chance(50) ? between(-4, 4) : any;
    if (dtype == DType::kBool) value &= 1;
  }
  return integer_tensor(dtype, shape, values);
}

NodeId GraphMaker::add(Op op, std::vector<NodeId> inputs) {
  const std::string name = builder_.unused_name(std::string(op_name(op)));
  return builder_.add(name, std::move(op), std::move(inputs));
}

Shape GraphMaker::each_axis(NodeId x, int64_t low, int64_t high, int64_t times) {
  Shape values((shape(x).size() - 2) * times);
  for (int64_t& value : values) value = between(low, high);
  return values;
}

NodeId GraphMaker::conv(NodeId x, int64_t outputs, int64_t kernel, int64_t stride, int64_t groups) {
  Shape sizes(shape(x).size(), kernel);
  sizes[0] = outputs;
  sizes[1] = shape(x)[1] / groups;
  const float bound = std::sqrt(3.0F * float(outputs) / float(element_count(sizes)));
  return add(
      Conv{weight(sizes, -bound, bound), weight({outputs}), {stride}, {kernel / 2}, {}, groups},
      {x});
}

NodeId GraphMaker::batch_norm(NodeId x) {
  const Shape channels = {shape(x)[1]};
  return add(
      BatchNorm{weight(channels), weight(channels), weight(channels), weight(channels, 0.5, 2)},
      {x});
}

NodeId GraphMaker::activation(NodeId x) {
  const int64_t kind = between(Unary::kRelu, chance(40) ? Unary::kRelu : Unary::kSoftplus);
  return add(make_unary(static_cast<Unary::Kind>(kind)), {x});
}

NodeId GraphMaker::any_conv(NodeId x) {
  const Shape in = shape(x);
  Conv op{{}, {}, each_axis(x, 1, 2), each_axis(x, 0, 2, 2), each_axis(x, 1, chance(25) ? 2 : 1)};
  op.groups = chance(30) ? in[1] : chance(30) ? std::gcd(in[1], one_of({2, 3, 4, 8})) : 1;
  Shape sizes = {
      op.groups * (op.groups == in[1] && chance(80) ? 1 : between(1, 80 / op.groups + 1)),
      in[1] / op.groups};
  bool paddable = true;
  for (size_t axis = 2; axis < in.size(); ++axis) {
    sizes.push_back(between(1, std::min<int64_t>((in[axis] - 1) / op.dilation[axis - 2] + 1, 5)));
    paddable &= in[axis] > 2;
  }
  if (paddable && chance(30)) op.padding_mode = static_cast<PadMode>(between(1, 3));
  const float bound = std::sqrt(3.0F * float(sizes[0]) / float(element_count(sizes)));
  op.weight = weight(sizes, -bound, bound);
  if (chance(70)) op.bias = weight({sizes[0]});
  return add(op, {x});
}

NodeId GraphMaker::any_conv_transpose(NodeId x) {
  const Shape in = shape(x);
  ConvTranspose op{
      {}, {}, each_axis(x, 1, 3), each_axis(x, -1, 1, 2), each_axis(x, 1, 2), each_axis(x, 0, 1)};
  op.groups = std::gcd(in[1], one_of({1, 1, 2, 3}));
  Shape sizes = {in[1], between(1, 20)};
  for (size_t axis = 2; axis < in.size(); ++axis) sizes.push_back(between(in[axis] < 3 ? 3 : 1, 4));
  const float bound = 1 / std::sqrt(float(in[1]));
  op.weight = weight(sizes, -bound, bound);
  op.bias = weight({sizes[1] * op.groups});
  return add(op, {x});
}

NodeId GraphMaker::any_pool(NodeId x) {
  if (chance(30)) {
    return add(AdaptivePool{static_cast<AdaptivePool::Kind>(between(0, 1)), each_axis(x, 1, 4)},
               {x});
  }
  Pool op{static_cast<Pool::Kind>(between(0, 1)),
          {},
          each_axis(x, 1, 3),
          {},
          {},
          chance(50),
          chance(50)};
  for (size_t axis = 2; axis < shape(x).size(); ++axis) {
    op.kernel_size.push_back(between(1, std::min<int64_t>(shape(x)[axis], 4)));
    op.padding.push_back(between(0, op.kernel_size.back() / 2));
  }
  return add(op, {x});
}

NodeId GraphMaker::any_resize(NodeId x) {
  Resize op{each_axis(x, 1, 12),
            {},
            static_cast<Resize::Mode>(between(0, 2)),
            static_cast<Resize::Coordinates>(between(0, 3)),
            static_cast<Resize::Rounding>(between(0, 3))};
  op.antialias = op.exclude_outside = chance(20);
  op.arithmetic = static_cast<Resize::Arithmetic>(between(0, 1));
  if (chance(40)) {
    for (size_t axis = 2; axis < shape(x).size(); ++axis) {
      op.scale_factor.push_back(double(between(shape(x)[axis] > 2 ? 5 : 12, 30)) / 12);
    }
    op.size.clear();
  }
  return add(op, {x});
}

NodeId GraphMaker::any_movement(NodeId x) {
  const Shape in = shape(x);
  const int64_t axis = chance(50) ? 1 : between(0, std::ssize(in) - 1);
  switch (between(0, 6)) {
    case 0: {
      const int64_t start = between(0, in[axis] - 1);
      return add(chance(25) ? Slice{axis, start, -in[axis] - 1, -between(1, 2)}
                            : Slice{axis, start, between(start + 1, in[axis]), one_of({1, 1, 2})},
                 {x});
    }
    case 1: {
      Shape indices(between(1, in[axis] + 2));
      for (int64_t& index : indices) index = between(-in[axis], in[axis] - 1);
      return add(IndexSelect{axis, indices}, {x});
    }
    case 2:
      return add(
          Pad{each_axis(x, 0, 2), each_axis(x, 0, 2), static_cast<PadMode>(one_of({0, 0, 1, 2, 3})),
              chance(50)             ? 0
              : element(x).is_real() ? 0.5
                                     : 1},
          {x});
    case 3: {
      Shape repeats(in.size(), 1);
      repeats[axis] = 2;
      return add(Repeat{repeats}, {x});
    }
    case 4: {
      Shape order(in.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[between(1, std::ssize(in) - 1)], order[between(1, std::ssize(in) - 1)]);
      return add(Permute{order}, {x});
    }
    case 5: {
      Shape sizes = in;
      std::swap(sizes[axis], sizes.back());
      return add(Reshape{Reshape::kReshape, sizes}, {x});
    }
    default: {
      const NodeId other = !element(x).is_real() ? x
                           : axis == 1           ? conv(x, one_of({5, 16, 32}), 1)
                                                 : activation(x);
      return add(Concat{axis}, chance(50) ? std::vector{x, other} : std::vector{other, x, other});
    }
  }
}

NodeId GraphMaker::any_arithmetic(NodeId x) {
  Shape sizes = shape(x);
  for (int64_t& size : sizes) size = chance(50) ? 1 : size;
  switch (between(0, 5)) {
    case 0: return add(PRelu{weight({chance(50) ? 1 : shape(x)[1]})}, {x});
    case 1: return add(Binary{Binary::kDiv}, {x, add(Constant{weight(sizes, 0.5, 2)})});
    case 2: {
      const NodeId base = add(make_unary(Unary::kSigmoid), {x});
      return add(Binary{Binary::kPow}, {base, add(Constant{weight(sizes, 1, 2)})});
    }
    case 3: {
      const NodeId positive = add(make_unary(Unary::kSigmoid), {x});
      return add(make_unary(static_cast<Unary::Kind>(between(Unary::kSqrt, Unary::kCeil))),
                 {positive});
    }
    default: {
      const NodeId other = chance(50) ? add(Constant{weight(sizes)}) : conv(x, shape(x)[1], 1);
      const Binary op{static_cast<Binary::Kind>(one_of({0, 0, 1, 2, 4, 5}))};
      return add(op, chance(50) ? std::vector{x, other} : std::vector{other, x});
    }
  }
}

NodeId GraphMaker::any_norm(NodeId x) {
  const Shape in = shape(x);
  const int64_t axis = between(1, std::ssize(in) - 1);
  // A generous epsilon keeps a nearly constant line from magnifying rounding errors.
  constexpr double kEps = 0.1;
  switch (between(0, 4)) {
    case 0: return batch_norm(x);
    case 1:
      return add(GroupNorm{weight({in[1]}), weight({in[1]}), std::gcd(in[1], between(1, 6)), kEps},
                 {x});
    case 2: {
      const Shape normalized(in.begin() + axis, in.end());
      return add(LayerNorm{weight(normalized), weight(normalized), axis, kEps}, {x});
    }
    case 3: return add(Softmax{static_cast<Softmax::Kind>(between(0, 1)), axis}, {x});
    default: return add(Reduce{static_cast<Reduce::Kind>(between(0, 4)), {axis}, true}, {x});
  }
}

NodeId GraphMaker::any_layer(NodeId x) {
  const Shape in = shape(x);
  const float bound = std::sqrt(3.0F / float(in.back()));
  switch (between(0, 13)) {
    case 0:
    case 1: return any_conv(x);
    case 2: return any_conv_transpose(x);
    case 3: return any_pool(x);
    case 4: return any_resize(x);
    case 5: return activation(x);
    case 6: {
      const int64_t outputs = between(1, 20);
      return add(Linear{weight({outputs, in.back()}, -bound, bound), weight({outputs})}, {x});
    }
    case 7:
      return add(MatMul{}, {x, add(Constant{weight({in.back(), between(1, 9)}, -bound, bound)})});
    case 8:
    case 9: return any_arithmetic(x);
    case 10: return any_norm(x);
    default: return any_movement(x);
  }
}

Graph GraphMaker::finish(const std::vector<NodeId>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    builder_.add_output("output" + std::to_string(i), outputs[i]);
  }
  return builder_.finish();
}

Graph random_graph(unsigned seed) {
  GraphMaker maker(seed);
  Shape shape = {maker.one_of({1, 1, 2}), maker.one_of({1, 3, 8, 16, 17, 24})};
  const int64_t axes = maker.one_of({1, 2, 2, 2, 2, 3});
  for (int64_t axis = 0; axis < axes; ++axis) shape.push_back(maker.between(1, axes == 3 ? 4 : 9));
  NodeId x = maker.input(shape);
  const NodeId first = x = maker.any_layer(x);
  constexpr int64_t kLargest = 8000;
  for (int i = 0; i < 4 && element_count(maker.shape(x)) < kLargest; ++i) x = maker.any_layer(x);
  return maker.finish(maker.chance(20) ? std::vector{x, first} : std::vector{x});
}

Graph random_resamplings(unsigned seed) {
  GraphMaker maker(seed);
  Shape shape = {1, 2};
  for (unsigned axis = 0; axis <= seed % 3; ++axis)
    shape.push_back(maker.between(1, seed % 3 == 2 ? 5 : 13));
  const NodeId x = maker.input(shape);
  std::vector<NodeId> outputs;
  for (int i = 0; i < 20; ++i)
    outputs.push_back(i % 2 == 0 ? maker.any_pool(x) : maker.any_resize(x));
  return maker.finish(outputs);
}

std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed) {
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs) {
    const Node& node = graph.nodes[id];
    inputs.push_back(node.element.is_real()
                         ? random_tensor(node.shape, seed++)
                         : GraphMaker(seed++).integers(node.element.dtype, node.shape));
  }
  return inputs;
}

std::string describe(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) text += node.name + " " + shape_text(node.shape) + "; ";
  return text;
}

}  // namespace refcnn::test
