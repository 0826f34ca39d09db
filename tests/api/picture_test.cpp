#include "api/sample.hpp"
#include "image/prepare.hpp"

namespace refcnn::test {
namespace {

Model passing_on(const std::string& input, const ImageSettings& settings) {
  return described(input, R"({"name": "same", "op": "identity"})", {.image = settings});
}

TEST_CASE("a picture goes into a buffer of any type as its float64 values, rounded once") {
  const Image noise = load_image(fixture("images/noise.png"));
  const ImageSettings plain{.resize = {5, 6}, .bgr = true, .mean = {0.1, 0.2, 0.3}, .std = {0.7}};
  for (const ImageSettings& settings :
       {plain, overridden(plain, {.mean_image = random_tensor({3, 5, 6}, 1)})}) {
    const Model model = passing_on(R"({"shape": [1, 3, 5, 6]})", settings);
    const Tensor exact = normalize_image(frame_image(noise.view(), settings, 3), settings);
    CHECK(model.prepare(noise.view()).to_vector<double>() == exact.to_vector<double>());
    std::vector<float> buffer(exact.size());
    model.prepare(noise.view(), buffer.data());
    CHECK(buffer == exact.to_vector<float>());
    CHECK(model(noise.view()).to_vector<float>() == buffer);
    CHECK(model.prepare(noise.view(), DType::kFloat16).to_vector<float>() ==
          exact.cast(DType::kFloat16).to_vector<float>());
    CHECK_ERROR(model.prepare(noise.view(), DType::kUInt8), "does not fit uint8");
  }
}

TEST_CASE("a buffer is refused for a picture of another size than the usual one") {
  const Model model = passing_on(R"({"shape": [1, 3, null, null]})", {});
  const Image pixel{{1, 2, 3}, 1, 1};
  float buffer[3];
  CHECK(model.prepare(pixel.view(), DType::kFloat32).shape() == Shape{1, 3, 1, 1});
  CHECK_ERROR(model.prepare(pixel.view(), buffer), "comes to 1x3x1x1");
}

TEST_CASE("a model with four channels reads a file's alpha") {
  const Model model = passing_on(R"({"shape": [1, 4, 13, 18]})", {.scale = 1});
  const Image rgba = load_image(fixture("images/alpha.png"), model.options().image_load);
  REQUIRE(rgba.format == PixelFormat::kRgba);
  CHECK(model(rgba.view()).to_vector<int>().back() == rgba.pixels.back());
  CHECK(model(load_image(fixture("images/noise.png")).view()).to_vector<int>().back() == 255);
}

}  // namespace
}  // namespace refcnn::test
