#include <cmath>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/strided.hpp"
#include "core/text.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {

TEST_CASE("every 16-bit float survives a trip through double") {
  std::vector<std::uint16_t> codes(1 << 16);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::uint16_t>(i);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const auto encode = dtype == DType::kFloat16 ? to_float16 : to_bfloat16;
    const std::vector<double> values =
        Tensor(dtype, {1 << 16}, own_bytes(codes)).to_vector<double>();
    int changed = 0;
    for (size_t i = 0; i < codes.size(); ++i) {
      if (!std::isnan(values[i]) && encode(values[i]) != codes[i]) ++changed;
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("float16 rounds once, to even, and overflows to infinity") {
  CHECK(to_float16(1.0) == 0x3C00);
  CHECK(to_float16(1 + 0x1p-11) == 0x3C00);
  CHECK(to_float16(1 + 0x1p-11 + 0x1p-40) == 0x3C01);
  CHECK(to_float16(0x1p-24) == 0x0001);
  CHECK(to_float16(65519) == 0x7BFF);
  CHECK(to_float16(-65520) == 0xFC00);
}

TEST_CASE("a deferred tensor is read once, and not before it is used") {
  int reads = 0;
  const Tensor tensor(DType::kFloat32, {2}, [&] {
    ++reads;
    return own_bytes(std::vector<float>{1, 2});
  });
  const Tensor column = tensor.reshaped({2, 1});
  CHECK(reads == 0);
  CHECK(tensor.values<float>()[1] == 2);
  CHECK(column.to_vector<double>() == std::vector<double>{1, 2});
  CHECK(reads == 1);
}

TEST_CASE("unaligned elements are handed out aligned") {
  alignas(8) std::byte raw[9] = {};
  const double value = 2.5;
  std::memcpy(raw + 1, &value, sizeof value);
  const Tensor tensor(DType::kFloat64, {}, Bytes{std::span(raw).subspan(1)});
  CHECK(tensor.values<double>()[0] == 2.5);
}

TEST_CASE("a wrong size, type or shape is an error") {
  CHECK_ERROR(Tensor({3}, std::vector<float>{1, 2}), "takes 12 bytes");
  CHECK_ERROR(Tensor().values<double>(), "cast it first");
  CHECK_ERROR(element_count(Shape{(int64_t{1} << 62) + 1, 4}), "overflows");
  CHECK_ERROR(parse_shape("1x3x"), "not a shape");
  CHECK(parse_shape("1x3x224") == Shape{1, 3, 224});
}

TEST_CASE("a cast to an integer type is exact, or an error") {
  const int64_t large = (int64_t{1} << 62) + 1;
  CHECK(Tensor({1}, std::vector{large}).cast(DType::kUInt64).values<std::uint64_t>()[0] == large);
  CHECK(Tensor({2}, std::vector<float>{0, 1}).cast(DType::kBool).to_vector<bool>() ==
        std::vector{false, true});
  CHECK(Tensor({2}, std::vector{-128, 127}).cast(DType::kInt8).to_vector<int>() ==
        std::vector{-128, 127});
  CHECK_ERROR(Tensor({1}, std::vector{256}).cast(DType::kUInt8), "256 does not fit uint8");
  for (const double value : {0.5, 1e30, HUGE_VAL, double(NAN)}) {
    CHECK_THROWS_AS(Tensor({1}, std::vector{value}).cast(DType::kInt64), Error);
  }
}

TEST_CASE("permuted moves the axes") {
  const Tensor turned = permuted(Tensor({2, 3}, std::vector<float>{1, 2, 3, 4, 5, 6}), {1, 0});
  CHECK(turned.shape() == Shape{3, 2});
  CHECK(turned.to_vector<float>() == std::vector<float>{1, 4, 2, 5, 3, 6});
}

TEST_CASE("a missing tensor's error suggests the nearest name") {
  Checkpoint checkpoint;
  checkpoint.add("conv1.weight", Tensor());
  CHECK_ERROR(checkpoint.at("conv.weight"), "did you mean 'conv1.weight'");
  CHECK_ERROR(checkpoint.add("conv1.weight", Tensor()), "two tensors");
}

TEST_CASE("text from a file cannot steer a terminal") {
  CHECK(printable("größe") == "größe");
  CHECK(printable("\x1b[2J\n\xc2\x9b\xff") == "\\x1b[2J\\x0a\\xc2\\x9b\\xff");
}

}  // namespace refcnn
