// What a caller's tensors and pictures become for a quantized input.
#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "support/support.hpp"

namespace refcnn::test {
namespace {

const ElementType kInt8{DType::kInt8, Quantization{0.5F, -3}};

TEST_CASE("a quantized input takes integers as they are stored, and floats as real values") {
  const Tensor real({4}, std::vector<float>{0, 0.25F, -1.25F, 1000});
  const Tensor stored = stored_as(real, kInt8);
  CHECK(stored.dtype() == DType::kInt8);
  CHECK(stored.to_vector<int>() == std::vector{-3, -2, -6, 127});
  CHECK(stored_as(Tensor({1}, std::vector{5}), kInt8).to_vector<int>() == std::vector{5});
  CHECK(dequantized(stored, tensor_info("x", {4}, kInt8)).to_vector<float>() ==
        std::vector<float>{0, 0.5F, -1.5F, 65});
}

TEST_CASE("a picture is fed to an 8-bit input as its bytes, unless there are settings") {
  const std::uint8_t pixels[] = {0, 100, 255};
  const auto fed = [&](const ElementType& element, const ImageSettings& settings) {
    const NetworkInput input{.shape = {1, 1, 1, 3},
                             .free = std::vector(4, false),
                             .image = settings,
                             .element = element};
    return FramedPicture({pixels, 1, 1}, input, 3, {}).tensor(element.dtype).to_vector<int>();
  };
  CHECK(fed({DType::kUInt8}, {}) == std::vector{0, 100, 255});
  CHECK(fed(kInt8, {}) == std::vector{-128, -28, 127});
  CHECK(fed(kInt8, {.scale = 0.01}) == std::vector{-3, -1, 2});
}

}  // namespace
}  // namespace refcnn::test
