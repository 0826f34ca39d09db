// The short cuts of the integer kernels, at sizes that the random graphs do not reach.
#include <cmath>

#include "compare.hpp"
#include "core/dtype.hpp"

namespace refcnn::test {
namespace {

Requantization any_output(GraphMaker& maker, unsigned seed, float scale) {
  const DType dtype = seed % 3 == 0 ? DType::kUInt8 : DType::kInt8;
  const auto [least, greatest] = integer_range(dtype);
  Requantization output{dtype,
                        {scale, std::int32_t(maker.between(least, greatest))},
                        static_cast<Rescaling>(seed % 5)};
  if (maker.chance(50)) output.min = output.quantization.zero_point;
  return output;
}

NodeId quantized_conv(GraphMaker& maker, unsigned seed, NodeId x, int64_t outputs, int64_t kernel,
                      int64_t stride, int64_t groups) {
  const int64_t inputs = maker.shape(x)[1] / groups;
  std::vector<float> scales(outputs);
  for (float& scale : scales)
    scale = float(maker.between(2, 9)) / 1024 / float(kernel) / std::sqrt(float(inputs));
  const Shape bias = maker.integers(DType::kInt8, {outputs}).to_vector<int64_t>();
  return maker.add(Conv{.weight = {maker.integers(DType::kInt8, {outputs, inputs, kernel, kernel})},
                        .bias = {integer_tensor(DType::kInt32, {outputs}, bias)},
                        .stride = {stride},
                        .padding = {kernel / 2},
                        .groups = groups,
                        .requantize = any_output(maker, seed, 0.25F),
                        .quantized = {{Tensor({outputs}, scales)}}},
                   {x});
}

}  // namespace

TEST_CASE("a sum or product of quantized values is exact for every pair of them") {
  Shape first, second;
  for (int64_t i = 0; i < 65536; ++i) first.push_back(i >> 8), second.push_back(i);
  for (unsigned seed = 0; seed < seeds(16); ++seed) {
    GraphMaker maker(seed);
    const auto scale = [&] { return float(maker.between(1, seed % 2 == 0 ? 6 : 5000)) / 64; };
    const auto operand = [&](const Shape& values) {
      const Requantization own = any_output(maker, seed, scale());
      return maker.add(
          Constant{{integer_tensor(own.dtype, {65536}, values)}, own.dtype, own.quantization});
    };
    const NodeId a = operand(first), b = operand(second);
    const auto kind = seed % 4 == 3 ? Binary::kMul : seed % 4 == 2 ? Binary::kSub : Binary::kAdd;
    const float size = maker.element(a).quantization->scale *
                       (kind == Binary::kMul ? 64 * maker.element(b).quantization->scale : 2);
    check_against_reference(
        maker.finish({maker.add(Binary{kind, any_output(maker, seed, size)}, {a, b})}), seed);
  }
}

TEST_CASE("quantized layers on maps of several blocks, bands and panels") {
  for (unsigned seed = 0; seed < seeds(20); ++seed) {
    GraphMaker maker(seed);
    const int64_t channels = maker.one_of({16, 21, 80}), side = channels > 64 ? 12 : 26;
    const NodeId x =
        maker.add(Input{{1, 3, maker.between(side / 2, side), maker.between(side / 2, side)},
                        any_output(maker, seed, 0.25F).element()});
    const NodeId wide = quantized_conv(maker, seed, x, channels, 3, 1, 1);
    const NodeId mixed = quantized_conv(maker, seed, wide, channels, maker.one_of({3, 5}),
                                        maker.between(1, 2), channels);
    const NodeId narrow = quantized_conv(maker, seed, wide, 16, 1, maker.between(1, 2), 1);
    const NodeId looked_up =
        maker.add(Lookup{{maker.integers(DType::kInt8, {256})}, Requantization()}, {mixed});
    check_against_reference(maker.finish({mixed, looked_up, maker.add(Concat{}, {narrow, narrow}),
                                          maker.add(Pool{Pool::kMax, {3}, {2}}, {wide})}),
                            seed);
  }
}

TEST_CASE("quantized reductions, broadcasts and choices along every axis") {
  for (unsigned seed = 0; seed < seeds(36); ++seed) {
    GraphMaker maker(seed);
    const int64_t axis = 1 + seed % 3;
    NodeId x = maker.add(Input{
        {maker.between(1, 2), maker.between(3, 40), maker.between(1, 9), maker.between(1, 37)},
        any_output(maker, seed, 0.25F).element()});
    if (maker.chance(50)) x = quantized_conv(maker, seed, x, maker.between(3, 70), 1, 1, 1);
    const NodeId largest = maker.add(Reduce{Reduce::kMax, {axis}, true}, {x});
    const NodeId mean = maker.add(
        Reduce{Reduce::kMean, axis == 3 || maker.chance(50) ? Shape{axis} : Shape{axis, 3}, true,
               any_output(maker, seed, 0.125F)},
        {x});
    const NodeId scaled = maker.add(Binary{Binary::kMul, any_output(maker, seed, 8)}, {x, mean});
    const NodeId shifted =
        maker.add(Binary{Binary::kSub, any_output(maker, seed, 0.5F)}, {largest, x});
    const NodeId chosen =
        maker.add(Select{}, {maker.add(Compare{Compare::kLess}, {x, largest}), largest, x});
    check_against_reference(
        maker.finish({mean, scaled, shifted, chosen, maker.add(Cast{DType::kFloat32}, {x})}), seed,
        {.whole_batch = true});
  }
}

TEST_CASE("a quantized layer on one pixel, and a depthwise one of many taps") {
  for (unsigned seed = 0; seed < seeds(10); ++seed) {
    GraphMaker maker(seed);
    const NodeId x =
        maker.add(Input{{1, maker.between(2, 70), 3, 4}, any_output(maker, seed, 0.25F).element()});
    const int64_t channels = maker.shape(x)[1];
    const Graph graph = maker.finish(
        {quantized_conv(maker, seed, x, maker.between(1, 90), 3, 4, 1),
         quantized_conv(maker, seed, x, channels, seed % 2 == 0 ? 13 : 23, 1, channels)});
    CHECK(std::ranges::count(kernels_of(graph), "int8 depthwise") == 1 - seed % 2);
    check_against_reference(graph, seed);
  }
}

}  // namespace refcnn::test
