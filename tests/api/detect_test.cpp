#include "refcnn/detect.hpp"

#include <algorithm>
#include <cmath>

#include "api/sample.hpp"
#include "refcnn/options.hpp"
#include "refcnn/outputs.hpp"

namespace refcnn::test {
namespace {

/// A model of a 16x16 gray picture whose outputs are constants.
Model constant_model(const std::string& layers, const std::string& outputs,
                     const ModelOptions& options) {
  return Model(
      own_bytes(
          R"({"refcnn": 1, "inputs": [{"shape": [1, 1, 16, 16], "image": {"letterbox": true}}], "layers": [)" +
          layers + R"(], "outputs": [)" + outputs + "]}"),
      options);
}

std::string constant(const std::string& name, const std::string& shape, const std::string& values) {
  return R"({"op": "constant", "name": ")" + name + R"(", "shape": [)" + shape +
         R"(], "value": [)" + values + "]}";
}

Image gray_picture(std::int64_t width, std::int64_t height) {
  return {std::vector<std::uint8_t>(width * height), width, height, PixelFormat::kGray};
}

std::vector<double> corners(const Box& box) { return {box.left, box.top, box.right, box.bottom}; }

TEST_CASE("each kind of detector gives the same boxes, in the picture's pixels") {
  // The second box hides behind the first. The third is the same box in another class.
  const std::string v8 = constant(
      "y", "1, 6, 4",
      "8, 9, 8, 2,  8, 8, 8, 2,  8, 8, 8, 2,  12, 12, 12, 2,  0.5, 0.4, 0, 0.25,  0, 0, 0.75, 0");
  const std::string v5 = constant("y", "1, 4, 7",
                                  "8, 8, 8, 12, 0.5, 1, 0,  9, 8, 8, 12, 1, 0.4, 0,  8, 8, 8, 12, "
                                  "1, 0, 0.75,  2, 2, 2, 2, 0.25, 1, 0");
  const std::string ssd =
      constant("y", "1, 3, 3", "0.9, 0.5, 0,  0, 0.4, 0,  0, 0, 0.75") + "," +
      constant("b", "1, 3, 4",
               "0.25, 0.125, 0.75, 0.875,  0.3, 0.125, 0.8, 0.875,  0.25, 0.125, 0.75, 0.875");
  const Image picture = gray_picture(64, 32);
  for (const Task kind : {Task::kYoloV8, Task::kYoloV5, Task::kSsd}) {
    const bool is_ssd = kind == Task::kSsd;
    const auto found_with = [&](TaskSettings task) {
      const std::string& layers = is_ssd ? ssd : kind == Task::kYoloV8 ? v8 : v5;
      return detect(constant_model(layers, is_ssd ? R"("b", "y")" : R"("y")",
                                   {.labels = {"cat", "dog"}, .task = task}),
                    picture.view());
    };
    const std::vector<Detection> found = found_with({kind});
    REQUIRE(found.size() == 2);
    CHECK(found[0].label == "dog");
    CHECK(found[0].index == (is_ssd ? 2 : 1));
    CHECK(found[1].score == 0.5);
    CHECK(corners(found[1].box) == std::vector<double>{16, 0, 48, 32});
    CHECK(found_with({kind, 0.5}).size() == 1);
    CHECK(found_with({kind, {}, 0.9}).size() == 3);
    const Image drawing = drawn(picture.view(), found);
    CHECK(drawing.pixels[3 * (20 * 64 + 16)] > 0);
    CHECK(drawing.pixels[3 * (20 * 64 + 30)] == 0);
  }
  CHECK_ERROR(constant_model(v8, R"("y")", {.task = {Task::kYoloV5}}), "but the model gives 1x6x4");
  CHECK_ERROR(constant_model(v8, R"("y")", {.task = {Task::kYoloV8, 25}}), "from 0 to 1");
  CHECK_ERROR(constant_model(v8, R"("y")", {.task = {.iou = 0.5}}), "finds boxes");
  const std::string logits = constant("y", "1, 5, 1", "1, 1, 1, 1, -3");
  CHECK_ERROR(detect(constant_model(logits, R"("y")", {.task = {Task::kYoloV8}}), picture.view()),
              "score of -3");
}

TEST_CASE("a framing says where prepare() puts the picture") {
  const ImageSettings cases[] = {{},
                                 {.resize = {20}, .crop = {17}},
                                 {.resize = {20}, .crop = {17}, .crop_rounds_down = true},
                                 {.resize = {15, 31}},
                                 {.crop = {30, 50}},
                                 {.resize = {24, 40}, .letterbox = true, .fill = 0},
                                 {.resize = {33}, .letterbox = true, .fill = 0}};
  for (ImageSettings settings : cases) {
    settings.interpolation = Interpolation::kNearest;
    const Model model = described(R"({"shape": [1, 1, null, null]})",
                                  R"({"name": "y", "op": "relu"})", {.image = settings});
    for (const std::int64_t width : {13, 20, 47}) {
      // Only its lower right quarter is lit.
      Image picture = gray_picture(2 * width, 40);
      for (std::int64_t y = 20; y < 40; ++y)
        std::fill_n(&picture.pixels[(2 * y + 1) * width], width, 255);
      const Tensor input = model.prepare(picture.view());
      const Framing framing = framing_of(model, picture.view());
      REQUIRE(input.shape() == Shape{1, 1, framing.input_height, framing.input_width});
      const std::vector<double> values = input.to_vector<double>();
      const auto first =
          std::ranges::find_if(values, [](double x) { return x > 0; }) - values.begin();
      const std::int64_t row = first / framing.input_width, column = first % framing.input_width;
      CHECK(std::abs(double(row) - (framing.place.top + framing.place.bottom) / 2) <= 0.5);
      CHECK(std::abs(double(column) - (framing.place.left + framing.place.right) / 2) <= 0.5);
    }
  }
}

TEST_CASE("a mask covers the picture, and not its letterbox") {
  const Image picture = gray_picture(4, 2);
  const auto found_in = [&](const std::string& shape, const std::string& values) {
    return segment(
        constant_model(constant("y", shape, values), R"("y")", {.task = {Task::kSegment}}),
        picture.view());
  };
  const Segmentation found =
      found_in("1, 2, 4, 2", "0, 0, 0, 0, 0, 0, 0, 0,  1, 1, -1, 1, 0, -1, 1, 1");
  CHECK(found.classes.to_vector<int>() == std::vector{1, 1, 0, 1, 0, 0, 1, 1});
  CHECK(found.mask.to_vector<int>() == std::vector{0, 0, 1, 1, 0, 0, 0, 0});
  REQUIRE(found.regions.size() == 2);
  CHECK(found.regions[1].share == 0.25);
  CHECK(corners(found.regions[1].box) == std::vector<double>{2, 0, 4, 1});
  const Image drawing = drawn(picture.view(), found);
  CHECK((drawing.pixels[0] == 0 && drawing.pixels[6] > 0));
  CHECK(found_in("1, 1, 1, 2", "0.3, 0.7").classes.to_vector<int>() == std::vector{0, 1});
  CHECK(found_in("1, 1, 1, 2", "0.3, -2").classes.to_vector<int>() == std::vector{1, 0});
}

TEST_CASE("a shipped model keeps its task") {
  const TemporaryFolder folder;
  convert_file(source_path("samples/frames/bright-squares.json"), folder / "m.safetensors", {},
               {.task = {.iou = 0.75}});
  const Model model(folder / "m.safetensors");
  CHECK((model.task().kind == Task::kYoloV8 && model.task().confidence == 0.5 &&
         model.task().iou == 0.75));
  const Model bare(folder / "m.safetensors", {.task = {Task::kNone}});
  CHECK((!bare.task().kind && bare.labels().empty()));
  CHECK_ERROR(
      convert_file(folder / "m.safetensors", folder / "m.npz", {}, {.task = {Task::kYoloV8}}),
      "only tensors");
}

TEST_CASE("a model is not shipped with labels or a confidence that it would refuse") {
  const TemporaryFolder folder;
  const auto ship = [&](const std::string& shape, const ModelOptions& options) {
    const std::string layer = R"({"name": "y", "op": "reshape", "shape": [)" + shape + "]}";
    convert_file(
        folder.write("m.json", R"({"refcnn": 1, "inputs": [{"shape": [1, 3, 2, 2]}], "layers": [)" +
                                   layer + "]}"),
        folder / "m.safetensors", {}, options);
  };
  CHECK_ERROR(ship("1, 12", {.labels = {"a"}}), "output is 1x12");
  CHECK_ERROR(ship("1, 6, 2", {.labels = {"a"}, .task = {Task::kYoloV8}}), "finds 2 classes");
  CHECK_ERROR(ship("1, 2, 6", {.labels = {"a", "b"}, .task = {Task::kYoloV5}}), "finds 1 classes");
  CHECK_ERROR(ship("1, 3, 2, 2", {.labels = {"a"}, .task = {Task::kSegment}}), "3 classes apart");
  CHECK_ERROR(ship("1, 3, 2, 2", {.task = {Task::kSegment, 0.5}}), "map with one score");
  CHECK_FALSE(std::filesystem::exists(folder / "m.safetensors"));
  ship("1, 6, 2", {.labels = {"a", "b"}, .task = {Task::kYoloV8}});
  CHECK(Model(folder / "m.safetensors").labels().size() == 2);
}

TEST_CASE("a size that is given takes the place of the model's letterbox, or of its crop") {
  const Image picture = gray_picture(32, 16);
  const auto place = [&](const std::string& input, const ImageSettings& given) {
    const Model model = described(input, R"({"name": "y", "op": "relu"})", {.image = given});
    return corners(framing_of(model, picture.view()).place);
  };
  using Corners = std::vector<double>;
  const std::string fixed = R"({"shape": [1, 1, 8, 8], "image": {"letterbox": true}})";
  CHECK(place(fixed, {}) == Corners{0, 2, 8, 6});
  CHECK(place(fixed, {.resize = {8, 8}}) == Corners{0, 0, 8, 8});
  CHECK(place(fixed, {.resize = {8}, .crop = {8}}) == Corners{-4, 0, 12, 8});
  CHECK(place(fixed, {.resize = {8}, .letterbox = true}) == Corners{0, 2, 8, 6});
  const std::string open = R"({"shape": [1, 1, null, null], "image": )";
  CHECK(place(open + R"({"letterbox": true, "resize": [8, 8]}})", {.resize = {4}}) ==
        Corners{0, 1, 4, 3});
  CHECK(place(open + R"({"resize": [8], "crop": [8]}})", {.resize = {4}, .letterbox = true}) ==
        Corners{0, 1, 4, 3});
}

TEST_CASE("scores that share 8 bits with pixels are refused") {
  const auto with_step = [](const std::string& step) {
    return described(R"({"shape": [1, 1, 5, 2], "dtype": "int8", "quantization": {"scale": )" +
                         step + R"(, "zero_point": 0}})",
                     R"({"name": "y", "op": "reshape", "shape": [1, 5, 2]})",
                     {.task = {Task::kYoloV8}});
  };
  CHECK(with_step("0.01").task().detects());
  CHECK_ERROR(with_step("2.5"), "lose its scores");
}

TEST_CASE("any layer can be an output, and only classes are printed as classes") {
  const Checkpoint layers = load_checkpoint(sample("sneaker-layers.npz"));
  const Model model = sample_model({.layers = {"flatten", "bn1", "input"}});
  const std::vector<Tensor> outputs = model.run({layers.at("input")});
  CHECK(relative_error(outputs[0], layers.at("flatten")) < 1e-5);
  CHECK(relative_error(outputs[1], layers.at("bn1")) < 1e-5);
  CHECK(relative_error(outputs[2], layers.at("input")) < 1e-5);
  CHECK(model.layers().back().output.name == "flatten");
  CHECK(summarize(model, outputs)[0].top.empty());
  const Model whole = sample_model({.layers = {"fc"}});
  CHECK(summarize(whole, whole.run({layers.at("input")}))[0].top[0][0].label == "Sneaker");
  CHECK_ERROR(sample_model({.layers = {"conv3"}}), "did you mean");

  const Model before_argmax = described(
      R"({"shape": [1, 2]})",
      R"({"name": "scores", "op": "relu"}, {"name": "best", "op": "argmax", "dim": 1}, {"name": "y", "op": "reshape", "shape": [1, 1]})",
      {.layers = {"scores"}});
  CHECK(summarize(before_argmax, before_argmax.run({random_tensor({1, 2}, 1)}))[0].top.size() == 1);

  for (const std::string shape : {"1, 4, 1", "1, 4"}) {
    const Model anchors = described(
        R"({"shape": [1, 1, 4, 4]})",
        R"({"name": "map", "op": "max_pool", "kernel_size": 2}, {"name": "rows", "op": "reshape", "shape": [)" +
            shape + R"(]}, {"name": "y", "op": "sigmoid"})");
    CHECK(summarize(anchors, anchors.run({random_tensor({1, 1, 4, 4}, 1)}))[0].top.empty());
  }
}

TEST_CASE("a size that does not fit is refused with the nearest that does") {
  const Model model = described(
      R"({"shape": [1, 1, null, null]})",
      R"({"name": "small", "op": "max_pool", "kernel_size": 8}, {"name": "large", "op": "upsample", "scale_factor": 8}, {"name": "sum", "op": "add", "inputs": ["large", "input"]})");
  CHECK_ERROR(model.outputs({{1, 1, 35, 102}}),
              "the nearest size that the model takes is 1x1x32x104");
  const Model bounded = described(
      R"({"name": "x", "shape": [1, 2, 16], "free_axes": [2], "conditions": ["x.shape[2] <= 300"]})",
      R"({"name": "y", "op": "relu"})");
  CHECK_ERROR(bounded.outputs({{1, 2, 5000}}), "takes is 1x2x300");
}

}  // namespace
}  // namespace refcnn::test
