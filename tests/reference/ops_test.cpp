// Answers small enough to check by hand. tests/parity compares the ops with PyTorch.
#include <cmath>

#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "support/support.hpp"

namespace refcnn::test {
namespace {

using Values = std::vector<double>;

Weight weight(const Shape& shape, const Values& values) { return {Tensor(shape, values)}; }

Values result(Op op, const Shape& shape, const Values& values) {
  const Array input{Tensor(shape, values)};
  const Shape output = resolve(op, {shape});
  return evaluate(op, {&input}, output).values;
}

/// Of one channel that holds 1, 2, 3, 4.
Values of_ramp(const Op& op) { return result(op, {1, 1, 4}, {1, 2, 3, 4}); }

}  // namespace

TEST_CASE("convolution correlates, and pads as it is told") {
  Conv conv{weight({1, 1, 2}, {1, 10}), weight({1}, {0.5}), {}, {1, 0}};
  CHECK(of_ramp(conv) == Values{10.5, 21.5, 32.5, 43.5});
  conv.padding_mode = PadMode::kReflect;
  CHECK(of_ramp(conv)[0] == 12.5);
  conv.padding_mode = PadMode::kCircular;
  CHECK(of_ramp(conv)[0] == 14.5);
  CHECK(of_ramp(ConvTranspose{weight({1, 1, 3}, {1, 10, 100}), {}, {2}, {1}}) ==
        Values{10, 102, 20, 203, 30, 304, 40});
}

TEST_CASE("an average counts the padding only where it is told to") {
  CHECK(of_ramp(Pool{Pool::kAverage, {2}, {}, {1}}) == Values{0.5, 2.5, 2});
  CHECK(of_ramp(Pool{Pool::kAverage, {2}, {}, {1}, {}, false, false}) == Values{1, 2.5, 4});
  CHECK(of_ramp(Pool{Pool::kAverage, {3}, {}, {}, {}, true})[1] == 4);
  CHECK(result(Pool{Pool::kMax, {3}, {2}, {1}}, {1, 1, 3}, {-3, -2, -1}) == Values{-2, -1});
  CHECK(of_ramp(AdaptivePool{AdaptivePool::kAverage, {3}}) == Values{1.5, 2.5, 3.5});
}

TEST_CASE("resizing follows its coordinate rule") {
  using enum Resize::Coordinates;
  CHECK(of_ramp(Resize{{6}}) == Values{1, 1, 2, 3, 3, 4});
  CHECK(of_ramp(Resize{{}, {2}, Resize::Mode::kLinear, kHalfPixel}) ==
        Values{1, 1.25, 1.75, 2.25, 2.75, 3.25, 3.75, 4});
  CHECK(of_ramp(Resize{{3}, {}, Resize::Mode::kLinear, kAlignCorners}) == Values{1, 2.5, 4});
}

TEST_CASE("norms, softmax and reductions") {
  const BatchNorm norm{weight({1}, {3}), weight({1}, {1}), weight({1}, {2}), weight({1}, {3}), 1};
  CHECK(of_ramp(norm) == Values{-0.5, 1, 2.5, 4});
  CHECK(of_ramp(LayerNorm{{}, {}, -1, 2.75}) == Values{-0.75, -0.25, 0.25, 0.75});
  CHECK(result(Softmax{}, {1, 2}, {1000, 1000}) == Values{0.5, 0.5});
  CHECK(result(Reduce{Reduce::kL2, {0}}, {2, 2}, {3, 5, 4, 12}) == Values{5, 13});
  CHECK(std::isnan(result(Reduce{Reduce::kMax}, {3}, {1, NAN, 2})[0]));
}

TEST_CASE("moving elements") {
  CHECK(of_ramp(Slice{2, -1, 0, -2}) == Values{4, 2});
  CHECK(of_ramp(Pad{{-1}, {2}, PadMode::kReflect}) == Values{2, 3, 4, 3, 2});
  CHECK(of_ramp(IndexSelect{2, {-1, 0, 0}}) == Values{4, 1, 1});
  CHECK(result(Permute{{1, 0}}, {2, 3}, {1, 2, 3, 4, 5, 6}) == Values{1, 4, 2, 5, 3, 6});
}

}  // namespace refcnn::test
