#include "refcnn/model.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <thread>

#include "api/sample.hpp"

namespace refcnn::test {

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

TEST_CASE("a runner converts buffers of other types") {
  const Model model = described(R"({"shape": [1, 3]})", R"({"name": "y", "op": "neg"})");
  Runner runner(model);
  const std::uint8_t bytes[] = {0, 7, 200};
  std::vector<std::int16_t> shorts(3);
  runner.run(bytes, shorts.data());
  CHECK(shorts == std::vector<std::int16_t>{0, -7, -200});
  std::int8_t narrow[3];
  CHECK_ERROR(runner.run(bytes, narrow), "-200 does not fit int8");
  const double halves[] = {0.5, 1, 2};
  CHECK_ERROR(runner.run(halves, shorts.data()), "-0.5 does not fit int16");
}

TEST_CASE("missing picture settings are reported, in the names of the C++ interface") {
  const std::string input = R"({"shape": [1, 3, 4, 4]})", layer = R"({"name": "y", "op": "relu"})";
  const Model model = described(input, layer);
  REQUIRE(model.notes().size() == 1);
  CHECK(model.picture_notes() == model.notes());
  CHECK(contains(model.notes()[0], "ImageSettings::mean"));
  CHECK(described(input, layer, {.image = {.scale = 1}}).notes().empty());
  CHECK(described(R"({"shape": [1, 8, 4, 4]})", layer).notes().empty());
}

#ifndef _WIN32
// The sanitizers' runtimes do not support starting threads in the child of a threaded process.
TEST_CASE("a forked child runs and closes a model that has threads" * doctest::skip(kSanitized)) {
  std::optional<Model> model = sample_model({.threads = 2});
  const Tensor input = random_tensor({1, 1, 28, 28}, 1);
  const std::vector<float> scores = (*model)(input).to_vector<float>();
  for (const bool runs : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool same = !runs || (*model)(input).to_vector<float>() == scores;
      model.reset();
      _exit(same ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  CHECK((*model)(input).to_vector<float>() == scores);
}
#endif

}  // namespace refcnn::test
