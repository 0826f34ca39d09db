#include <cmath>

#include "core/dtype.hpp"
#include "support/graphs.hpp"

namespace refcnn::test {
namespace {

class QuantizedMaker {
 public:
  explicit QuantizedMaker(unsigned seed)
      : maker_(seed), rounding_(static_cast<Rescaling>(seed % 5)) {}

  Graph make() {
    Shape shape = {maker_.one_of({1, 1, 2}), maker_.one_of({1, 3, 8, 17, 40})};
    const int64_t axes = maker_.one_of({1, 2, 2, 2, 3});
    for (int64_t axis = 0; axis < axes; ++axis)
      shape.push_back(maker_.between(1, axes == 3 ? 4 : 9));
    const Requantization first = output(1.0 / 200);
    std::vector<NodeId> layers = {maker_.chance(25)
                                      ? maker_.add(Cast{.requantize = first}, {maker_.input(shape)})
                                      : maker_.add(Input{shape, first.element()})};
    constexpr int64_t kLargest = 8000;
    for (int i = 0; i < 5 && element_count(maker_.shape(layers.back())) < kLargest; ++i)
      layers.push_back(any_layer(layers.back()));
    layers.push_back(maker_.add(Cast(), {layers.back()}));
    return maker_.finish(layers);
  }

 private:
  DType byte_type() { return maker_.chance(70) ? DType::kInt8 : DType::kUInt8; }

  /// Powers of two make ties, which are where the roundings differ.
  float scale_near(double usual) {
    if (maker_.chance(8)) usual = std::ldexp(usual, int(maker_.between(-40, 40)));
    usual = std::clamp(usual, 1e-15, 1e15);
    return float(maker_.chance(30) ? std::exp2(std::round(std::log2(usual)))
                                   : usual * double(maker_.between(50, 200)) / 100);
  }

  Requantization output(double usual_scale) {
    const DType dtype = byte_type();
    const auto [least, greatest] = integer_range(dtype);
    Requantization result{
        dtype, {scale_near(usual_scale), std::int32_t(maker_.between(least, greatest))}, rounding_};
    if (maker_.chance(30)) result.min = result.quantization.zero_point;
    result.float32_scales = maker_.chance(30);
    return result;
  }

  double scale_of(NodeId x) const { return maker_.element(x).quantization->scale; }

  /// The op that `layer` draws for real numbers of the same shape.
  Op drawn_by(NodeId (GraphMaker::*layer)(NodeId), NodeId x) {
    GraphMaker other(unsigned(maker_.between(0, 1 << 30)));
    return other.node((other.*layer)(other.input(maker_.shape(x)))).op;
  }

  template <class WeightedOp>
  NodeId weighted(WeightedOp op, NodeId x, int64_t channels) {
    const int64_t terms = op.weight.tensor.size() / channels;
    op.weight = {maker_.integers(byte_type(), op.weight.tensor.shape())};
    const Tensor sums =
        maker_.integers(maker_.chance(10) ? DType::kInt32 : DType::kInt16, {channels});
    if (op.bias) op.bias = {integer_tensor(DType::kInt32, {channels}, sums.to_vector<int64_t>())};
    std::vector<float> scales(maker_.chance(60) ? channels : 1);
    for (float& scale : scales) scale = scale_near(0.01 / std::sqrt(double(terms)));
    op.quantized.scale = {Tensor({std::ssize(scales)}, scales)};
    if (maker_.chance(40))
      op.quantized.zero_point = {maker_.integers(op.weight.tensor.dtype(), {std::ssize(scales)})};
    op.requantize = output(2 * scale_of(x));
    return maker_.add(op, {x});
  }

  NodeId any_product(NodeId x) {
    if (maker_.chance(15)) {
      const int64_t outputs = maker_.between(1, 70);
      return weighted(
          Linear{maker_.weight({outputs, maker_.shape(x).back()}), maker_.weight({outputs})}, x,
          outputs);
    }
    if (maker_.chance(20)) {
      const auto op = std::get<ConvTranspose>(drawn_by(&GraphMaker::any_conv_transpose, x));
      return weighted(op, x, op.weight.tensor.shape()[1] * op.groups);
    }
    auto op = std::get<Conv>(drawn_by(&GraphMaker::any_conv, x));
    op.padding_mode = PadMode::kConstant;
    return weighted(op, x, op.weight.tensor.shape()[0]);
  }

  NodeId any_window(NodeId x) {
    Op op = drawn_by(maker_.chance(50) ? &GraphMaker::any_pool : &GraphMaker::any_resize, x);
    if (auto* pool = std::get_if<Pool>(&op)) pool->count_include_pad = false;
    if (auto* resize = std::get_if<Resize>(&op)) {
      const bool linear = maker_.shape(x).size() == 4 &&
                          resize->coordinates != Resize::Coordinates::kPytorchHalfPixel &&
                          maker_.chance(70);
      resize->mode = linear ? Resize::Mode::kLinear : Resize::Mode::kNearest;
      resize->antialias = false;
    }
    return maker_.add(op, {x});
  }

  NodeId any_binary(NodeId x) {
    Shape shape = maker_.shape(x);
    for (int64_t& size : shape) size = maker_.chance(30) ? 1 : size;
    const Requantization own = output(scale_of(x));
    const NodeId other =
        maker_.add(Constant{{maker_.integers(own.dtype, shape)}, own.dtype, own.quantization});
    const auto kind = static_cast<Binary::Kind>(maker_.between(Binary::kAdd, Binary::kMul));
    const Binary op{
        kind, output(kind == Binary::kMul ? 100 * scale_of(x) * scale_of(other) : 2 * scale_of(x))};
    return maker_.add(op, maker_.chance(50) ? std::vector{x, other} : std::vector{other, x});
  }

  NodeId any_layer(NodeId x) {
    const int64_t axis = maker_.between(0, std::ssize(maker_.shape(x)) - 1);
    Requantization to = output(scale_of(x));
    switch (maker_.between(0, 11)) {
      case 0:
      case 1: return any_window(x);
      case 2:
      case 3: return any_binary(x);
      case 4:
        return maker_.add(
            Reduce{maker_.chance(70) ? Reduce::kMean : Reduce::kSum, {axis}, true, to}, {x});
      case 5:
        to = {to.dtype, {1.0F / 256, std::int32_t(integer_range(to.dtype).first)}};
        return maker_.add(
            Softmax{Softmax::kPlain, axis, to},
            {maker_.add(Cast{.requantize = Requantization{to.dtype, {scale_near(0.05)}}},
                        {maker_.add(Cast{to.dtype}, {x})})});
      case 6:
        return maker_.add(maker_.chance(50) ? Op(Cast{.requantize = to})
                                            : Lookup{{maker_.integers(to.dtype, {256})}, to},
                          {x});
      case 7: return maker_.any_movement(x);
      default: return any_product(x);
    }
  }

  GraphMaker maker_;
  Rescaling rounding_;
};

}  // namespace

Graph random_quantized_graph(unsigned seed) { return QuantizedMaker(seed).make(); }

}  // namespace refcnn::test
