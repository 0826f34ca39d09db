#include "graph/fixed_point.hpp"

#include <cmath>

#include "support/support.hpp"

namespace refcnn::test {
namespace {

std::vector<int> by_each_rounding(std::int32_t x, double factor) {
  std::vector<int> results;
  for (int rounding = 0; rounding < 5; ++rounding)
    results.push_back(rescaled(x, Multiplier(factor), static_cast<Rescaling>(rounding)));
  return results;
}

TEST_CASE("the five roundings differ at ties, and where rounding twice makes one") {
  CHECK(by_each_rounding(10, 0.25) == std::vector{3, 3, 3, 2, 3});
  CHECK(by_each_rounding(-10, 0.25) == std::vector{-3, -2, -2, -2, -3});
  // 9 / 2 rounds to 5, and 5 / 2 to 3.
  CHECK(by_each_rounding(9, 0.25) == std::vector{3, 3, 2, 2, 2});
  CHECK(by_each_rounding(7, 3) == std::vector{21, 21, 21, 21, 21});
}

TEST_CASE("a multiplier's fraction stays below 1, and a tiny one is 0") {
  const Multiplier nearly_one(1 - 1e-12);
  CHECK(nearly_one.fraction == 1 << 30);
  CHECK(nearly_one.exponent == 1);
  CHECK(Multiplier(1e-10).fraction == 0);
}

TEST_CASE("softmax's exponential and reciprocal are near the true ones") {
  for (std::int32_t x = 0; x > -(31 << 26); x -= 12345678) {
    CHECK(std::abs(fixed_exp(x) * 0x1p-31 - std::exp(x * 0x1p-26)) < 3e-7);
  }
  for (int64_t x = 1 << 19; x < int64_t{1} << 36; x += x / 3) {
    const Reciprocal inverse(x);
    CHECK(std::abs(std::ldexp(inverse.fraction, -31 - inverse.bits) * double(x) * 0x1p-19 - 1) <
          1e-8);
  }
}

}  // namespace
}  // namespace refcnn::test
