#include <algorithm>
#include <cmath>

#include "api/sample.hpp"
#include "refcnn/convert.hpp"
#include "refcnn/inputs.hpp"
#include "refcnn/options.hpp"
#include "refcnn/outputs.hpp"

namespace refcnn::test {
namespace {

std::string joined(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += note + "\n";
  return text;
}

TEST_CASE("a probability is never put through a second softmax") {
  const double softmax = std::exp(2) / (std::exp(2) + std::exp(1) + std::exp(-1));
  const double sigmoid = 1 / (1 + std::exp(-2));
  const std::pair<std::string, double> cases[] = {
      {R"({"name": "a", "op": "identity"})", softmax},
      {R"({"name": "a", "op": "softmax"})", softmax},
      {R"({"name": "a", "op": "log_softmax"})", softmax},
      {R"({"name": "a", "op": "softmax"}, {"name": "b", "op": "log"})", softmax},
      {R"({"name": "a", "op": "log_softmax"}, {"name": "b", "op": "exp"})", softmax},
      {R"({"name": "a", "op": "softmax"}, {"name": "b", "op": "add", "inputs": ["a", "a"]})",
       softmax},
      {R"({"name": "a", "op": "sigmoid"}, {"name": "b", "op": "reshape", "shape": [1, 3, 1, 1]})",
       sigmoid},
      {R"({"name": "a", "op": "neg"}, {"name": "b", "op": "exp"},
          {"name": "one", "op": "constant", "value": [1], "shape": [1]},
          {"name": "c", "op": "add", "inputs": ["b", "one"]}, {"name": "d", "op": "reciprocal"})",
       sigmoid}};
  for (const auto& [layers, probability] : cases) {
    const Model model = described(R"({"shape": [1, 3]})", layers);
    const Tensor scores = model(Tensor({1, 3}, std::vector<float>{1, 2, -1}));
    const Guess best = summarize(model, {scores})[0].top.at(0)[0];
    const std::string shown = layers;
    INFO(shown);
    CHECK(best.index == 1);
    CHECK(best.probability == doctest::Approx(double(probability)).epsilon(1e-5));
  }
}

TEST_CASE("each of several inputs takes a picture, under its own settings") {
  const Model model = described(
      R"({"name": "a", "shape": [1, 1, 28, 28], "image": {"scale": 1}},
         {"name": "b", "shape": [1, 1, 28, 28], "image": {"scale": 2}})",
      R"({"name": "y", "op": "sub", "inputs": ["a", "b"]})");
  const std::filesystem::path bag = sample("pictures/bag.png"),
                              shoe = sample("pictures/sneaker.png");
  const Image first = load_image(bag), second = load_image(shoe);
  std::vector<int> expected;
  for (size_t i = 0; i < first.pixels.size(); ++i)
    expected.push_back(first.pixels[i] - 2 * second.pixels[i]);
  CHECK(model.run(fit_inputs(model, load_inputs(model, {bag, shoe})))[0].to_vector<int>() ==
        expected);
  CHECK_ERROR(load_inputs(model, {bag}), "give a file for each");
  CHECK_ERROR(fit_inputs(model, {first, Image{{0, 0, 0}, 1, 1}}),
              "input 'b': the picture comes to 1x1");
}

TEST_CASE("a folder's links are followed once, and its hidden folders are passed over" *
          doctest::skip(kWindows)) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  for (const char* name : {"photos/.thumbnails", "photos/inner", "elsewhere"}) {
    fs::create_directories(folder / name);
    fs::copy(sample("pictures/bag.png"), folder / name / "a.png");
  }
  fs::create_directory_symlink("..", folder / "photos/inner/loop");
  fs::create_directory_symlink("../elsewhere", folder / "photos/linked");
  folder.write("photos/notes.txt", "no picture");
  const FoundPictures found = find_pictures(folder / "photos");
  CHECK(found.files == std::vector{folder / "photos/inner/a.png", folder / "photos/linked/a.png"});
  CHECK(found.skipped == 1);
  CHECK(found.failures.empty());
}

TEST_CASE("a shipped model leaves the training state behind, and says so") {
  const TemporaryFolder folder;
  Checkpoint training;
  for (const auto& [name, tensor] : load_checkpoint(sample("model.pth")))
    training.add("state_dict." + name, tensor);
  training.add("optimizer.state.0.exp_avg", random_tensor({5}, 1));
  training.metadata["data"] = "private/scans";
  save_checkpoint(folder / "training.safetensors", training);
  const ModelOptions model{.graph = sample("model.json")};

  const Written shipped =
      convert_file(folder / "training.safetensors", folder / "net.safetensors", {}, model);
  const std::string content = read_file(folder / "net.safetensors");
  CHECK_FALSE(contains(content, "private/scans"));
  CHECK_FALSE(contains(content, "exp_avg"));
  CHECK(contains(joined(shipped.notes), "1 metadata entry"));
  CHECK(contains(joined(shipped.notes), "ConvertOptions::format"));
  convert_file(folder / "training.safetensors", folder / "all.safetensors",
               {.format = "safetensors"}, model);
  CHECK(load_checkpoint(folder / "all.safetensors").size() == training.size());
}

TEST_CASE("a conversion refuses an overflow, and tells of values that vanish") {
  const TemporaryFolder folder;
  const auto to_half = [&](const Tensor& tensor) {
    Checkpoint file;
    file.add("w", tensor);
    save_checkpoint(folder / "in.npz", file);
    return joined(convert_file(folder / "in.npz", folder / "out.npz", {DType::kFloat16}).notes);
  };
  CHECK_ERROR(to_half({{1}, std::vector<float>{1e5F}}), "'w' holds 100000, which is too large");
  CHECK_FALSE(std::filesystem::exists(folder / "out.npz"));
  CHECK(contains(to_half({{1}, std::vector<float>{1e-9F}}), "became 0 in w"));
  CHECK(contains(to_half({{1}, std::vector<int>{4097}}), "keep their type"));
  CHECK(load_checkpoint(folder / "out.npz").at("w").values<int>()[0] == 4097);
}

TEST_CASE("a model is never saved over a file that it was read from") {
  const TemporaryFolder folder;
  const Written written = save_model(sample_model(), folder / "net.json");
  REQUIRE(written.files.size() == 2);
  const Model model(folder / "net.json");
  for (const std::filesystem::path& file : written.files) {
    CHECK_ERROR(save_model(model, file), "is in use");
    CHECK_ERROR(convert_file(folder / "net.json", file), "is in use");
  }
  const std::filesystem::path labels = folder.write("labels.json", R"(["a", "b"])");
  ModelOptions options;
  set_option(options, {"labels", labels.string()});
  CHECK_ERROR(convert_file(folder / "net.json", labels, {}, options), "is in use");
  CHECK_ERROR(save_model(Model(folder / "net.json", options), labels), "is in use");
}

}  // namespace
}  // namespace refcnn::test
