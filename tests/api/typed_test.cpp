// Models with integer and boolean inputs, layers and outputs, through the public interface.
#include <algorithm>

#include "api/sample.hpp"
#include "refcnn/inputs.hpp"
#include "refcnn/verify.hpp"

namespace refcnn::test {
namespace {

/// Bytes in; their mask, and then the count of its true values, out.
Model counter(const ModelOptions& options = {}) {
  return described(R"({"shape": [1, 1, 2, 2], "dtype": "uint8"})", R"(
      {"name": "real", "op": "cast", "dtype": "float32"},
      {"name": "level", "op": "constant", "value": [100], "shape": [1]},
      {"name": "mask", "op": "gt", "inputs": ["real", "level"]},
      {"name": "ones", "op": "cast", "dtype": "int64"},
      {"name": "count", "op": "sum", "dim": [2, 3]})",
                   options);
}

const std::vector<std::uint8_t> kPixels = {0, 101, 100, 255};

TEST_CASE("buffers, outputs and traces have the model's own types on both back ends") {
  for (const Backend backend : {Backend::kFast, Backend::kReference}) {
    const Model model = counter({.backend = backend});
    CHECK(model.inputs()[0].dtype == DType::kUInt8);
    CHECK(model.outputs()[0].dtype == DType::kInt64);
    std::int64_t count = 0;
    Runner(model).run(kPixels.data(), &count);
    CHECK(count == 2);
    const float floats[] = {200, 201, 202, 3};
    float converted = 0;
    Runner(model).run(floats, &converted);
    CHECK(converted == 3);

    Checkpoint layers;
    CHECK(model.trace({Tensor({1, 1, 2, 2}, kPixels)}, layers)[0].values<std::int64_t>()[0] == 2);
    CHECK(layers.at("mask").dtype() == DType::kBool);
    CHECK(layers.at("mask").to_vector<int>() == std::vector{0, 1, 0, 1});
    CHECK_ERROR(fit_inputs(model, {Tensor({4}, std::vector{0.5, 1., 1., 1.})}),
                "0.5 does not fit uint8");
  }
}

TEST_CASE("a picture for a uint8 input is fed as bytes, with no note") {
  const Model model = counter();
  CHECK(model.notes().empty());
  const Tensor input = model.prepare({kPixels.data(), 2, 2, PixelFormat::kGray});
  CHECK(std::ranges::equal(input.values<std::uint8_t>(), kPixels));
}

TEST_CASE("a picture goes to the axis that the layers take as channels") {
  // Its shape alone would pass for three planes.
  const Model model = described(R"({"shape": [1, 3, 1, 3], "image": {"scale": 1}})", R"(
      {"name": "planes", "op": "permute", "dims": [0, 3, 1, 2]},
      {"name": "pool", "op": "max_pool", "kernel_size": 1})");
  const std::uint8_t pixels[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  CHECK(model(ImageView{pixels, 1, 3}).to_vector<int>() == std::vector{1, 4, 7, 2, 5, 8, 3, 6, 9});
}

TEST_CASE("integer and boolean layers must be exact, in whatever type they are traced") {
  const Model model = counter();
  const auto causes = [&](const Tensor& mask, const Tensor& count) {
    Checkpoint trace;
    trace.add("input", Tensor({4}, kPixels));
    trace.add("mask", mask);
    trace.add("count", count);
    const Report report = verify_trace(model, trace);
    std::string text = report.ok() ? "ok" : "";
    for (const Finding& finding : report.findings) text += finding.layer + ";";
    return text;
  };
  const Tensor mask({4}, std::vector{false, true, false, true}), two({1}, std::vector{2});
  CHECK(causes(mask, two) == "ok");
  CHECK(causes(mask.cast(DType::kFloat32), two.cast(DType::kFloat32)) == "ok");
  CHECK(causes(mask, Tensor({1}, std::vector{3})) == "count;");
  CHECK(causes(mask, Tensor({1}, std::vector{2.001})) == "count;");
  CHECK(causes(Tensor({4}, std::vector{0, 1, 1, 1}), Tensor({1}, std::vector{3})) == "mask;");
}

TEST_CASE("integers that are equal as doubles are told apart") {
  const Model model =
      described(R"({"shape": [1], "dtype": "int64"})", R"({"name": "y", "op": "neg"})");
  const std::int64_t large = (std::int64_t{1} << 60) + 1;
  for (const std::int64_t error : {0, 1}) {
    Checkpoint trace;
    trace.add("input", Tensor({1}, std::vector{large}));
    trace.add("y", Tensor({1}, std::vector{error - large}));
    CHECK(verify_trace(model, trace).ok() == (error == 0));
  }
}

TEST_CASE("bare files of an integer layer may hold integers or floats") {
  const TemporaryFolder folder;
  const auto dump = [&](const char* name, const Tensor& values) {
    folder.write(name, as_text(values.bytes()));
  };
  dump("input.bin", Tensor({4}, kPixels));
  for (const DType dtype :
       {DType::kInt8, DType::kInt32, DType::kInt64, DType::kFloat32, DType::kFloat64}) {
    dump("count.bin", Tensor({1}, std::vector{2}).cast(dtype));
    CHECK(verify_trace(counter(), folder.path()).ok());
  }
}

TEST_CASE("a comparison that is too close to call may go either way, and no other") {
  const Model model = described(R"({"shape": [1, 3]})", R"(
      {"name": "curve", "op": "sigmoid"},
      {"name": "half", "op": "constant", "value": [0.5], "shape": [1]},
      {"name": "mask", "op": "gt", "inputs": ["curve", "half"]})");
  const auto passes = [&](const std::vector<bool>& mask) {
    Checkpoint trace;
    trace.add("mask", Tensor({3}, mask));
    return verify_trace(model, trace, {{Tensor({3}, std::vector<float>{1e-9F, 1e-3F, -1})}}).ok();
  };
  CHECK(passes({true, true, false}));
  CHECK(passes({false, true, false}));
  CHECK_FALSE(passes({true, false, false}));
}

TEST_CASE("a count that includes a close call is still evidence") {
  const Model model = described(R"({"shape": [1, 4]})", R"(
      {"name": "curve", "op": "sigmoid"},
      {"name": "half", "op": "constant", "value": [0.5], "shape": [1]},
      {"name": "mask", "op": "gt", "inputs": ["curve", "half"]},
      {"name": "ones", "op": "cast", "dtype": "int64"},
      {"name": "count", "op": "sum", "dim": [1]})");
  for (const int count : {2, 3, 4}) {
    Checkpoint trace;
    trace.add("count", Tensor({1}, std::vector{count}));
    const Tensor input({4}, std::vector<float>{1e-9F, 1, 2, 3});
    CHECK(verify_trace(model, trace, {{input}}).ok() == (count > 2));
  }
}

}  // namespace
}  // namespace refcnn::test
