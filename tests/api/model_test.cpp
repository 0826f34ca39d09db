#include "refcnn/model.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "support/support.hpp"

namespace refcnn::test {
namespace {

std::filesystem::path sample(const std::string& name) {
  return source_path("samples/fashion-mnist/" + name);
}

Model sample_model(ModelOptions options = {}) {
  options.graph = sample("model.json");
  return Model(sample("model.pth"), options);
}

}  // namespace

TEST_CASE("a model takes pixels from a buffer with a row stride") {
  const Model model = sample_model();
  const Image picture = load_image(sample("pictures/sneaker.png"));
  constexpr std::int64_t kStride = 4 * 28 + 9;
  std::vector<std::uint8_t> frame(28 * kStride, 77);
  for (size_t i = 0; i < picture.pixels.size(); ++i) {
    std::fill_n(&frame[i / 28 * kStride + i % 28 * 4], 3, picture.pixels[i]);
  }
  const Tensor scores = model(ImageView{frame.data(), 28, 28, PixelFormat::kBgra, kStride});
  CHECK(relative_error(scores, load_checkpoint(sample("sneaker-layers.npz")).at("fc")) < 1e-5);
}

TEST_CASE("a model loads from memory, and a runner gives its results on both back ends") {
  const std::string content = read_file(sample("model.pth"));
  const Tensor input = random_tensor({3, 1, 28, 28}, 1);
  for (const Backend backend : {Backend::kFast, Backend::kReference}) {
    const Model model(Bytes{std::as_bytes(std::span(content))},
                      {.graph = sample("model.json"), .backend = backend});
    CHECK(model.outputs({input.shape()})[0].shape == Shape{3, 10});
    std::vector<float> output(30);
    Runner(model, {input.shape()}).run(input.values<float>().data(), output.data());
    CHECK(output == model(input).to_vector<float>());
  }
}

TEST_CASE("wrong inputs are errors") {
  const Model model = sample_model();
  CHECK_ERROR(model(random_tensor({1, 1, 28, 27}, 1)), "1x1x28x27");
  CHECK_ERROR(model.run({}), "1 inputs, but 0 were given");
  CHECK_ERROR(Runner(model).run(std::span<const float* const>(), {}), "buffers were given");
}

TEST_CASE("threads share one model at several sizes") {
  const Model model = sample_model({.threads = 2});
  std::atomic<int> differences = 0;
  std::vector<std::thread> threads;
  for (std::int64_t batch = 1; batch <= 6; ++batch) {
    threads.emplace_back([&, batch] {
      const Tensor input = random_tensor({batch, 1, 28, 28}, 1);
      const std::vector<float> first = model(input).to_vector<float>();
      for (int run = 0; run < 2; ++run)
        differences += model(input).to_vector<float>() != first ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(differences == 0);
}

}  // namespace refcnn::test
