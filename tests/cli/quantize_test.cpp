// Quantizing, and what the other commands make of the result.
#include "refcnn/quantize.hpp"

#include <cmath>

#include "command.hpp"

namespace refcnn::test {
namespace {

const std::string kQuantizeSample = "quantize model.pth --graph model.json pictures ";

Checkpoint trace_of(const Shell& shell, const std::string& model) {
  REQUIRE(shell.refcnn("run " + model + " pictures/bag.png --trace t.npz").status == 0);
  Checkpoint trace = load_checkpoint(shell / "t.npz");
  for (const NamedTensor& entry : trace) entry.tensor.bytes();
  return trace;
}

TEST_CASE("a quantized model keeps its labels and picture settings, with either kind of input") {
  const Shell shell;
  for (const std::string flags : {"", " --integer-io"}) {
    const Finished done = shell.refcnn(kQuantizeSample + "-o q.safetensors" + flags);
    REQUIRE(done.status == 0);
    CHECK(!contains(done.out, "in float"));
    CHECK(!contains(done.err, "poor"));
    CHECK(contains(shell.refcnn("run q.safetensors pictures/bag.png --top 1").out, "Bag"));
    CHECK(contains(shell.refcnn("inspect q.safetensors").out, "zero point"));
    const Model model(shell / "q.safetensors");
    CHECK(model.outputs()[0].dtype == (flags.empty() ? DType::kFloat32 : DType::kInt8));
  }
}

TEST_CASE("any name of a fused layer keeps it float, and a wrong name is refused") {
  const Shell shell;
  for (const std::string name : {"conv1", "bn1", "relu1"}) {
    const Finished done = shell.refcnn(kQuantizeSample + "-o q.safetensors --keep-float " + name);
    CHECK(contains(done.out, "in float: bn1, relu1"));
  }
  CHECK(contains(shell.refcnn(kQuantizeSample + "-o q.safetensors --keep-float conv7").err,
                 "no layer matches 'conv7'"));
  CHECK(contains(shell.refcnn("quantize q.safetensors pictures -o r.safetensors").err,
                 "quantized already"));
}

TEST_CASE("a quantized trace is right only if it is exact, with the rounding that was stored") {
  const Shell shell;
  REQUIRE(shell.refcnn(kQuantizeSample + "-o q.safetensors").status == 0);
  REQUIRE(shell.refcnn("convert q.safetensors single.safetensors --rounding single").status == 0);
  const Checkpoint exact = trace_of(shell, "single.safetensors");
  CHECK(shell.refcnn("verify q.safetensors t.npz --rounding single").status == 0);
  CHECK(shell.refcnn("verify q.safetensors t.npz").status == 1);

  Checkpoint faulty;
  for (const auto& [name, tensor] : exact) {
    std::vector<double> values = tensor.to_vector<double>();
    if (name == "block.bn2") values[5] += 1;
    faulty.add(name, Tensor(tensor.shape(), values).cast(tensor.dtype()));
  }
  save_checkpoint(shell / "faulty.npz", faulty);
  const Finished verdict = shell.refcnn("verify single.safetensors faulty.npz");
  CHECK(verdict.status == 1);
  CHECK(contains(verdict.out, "The first to go wrong is block.bn2"));
  CHECK(contains(shell.refcnn("bench model.pth --graph model.json --rounding single").err,
                 "no quantized layer"));
}

TEST_CASE("a stored quantized model keeps giving the same bits") {
  const Checkpoint expected = load_checkpoint(fixture("models/int8-layers.npz"));
  const Model model(fixture("models/int8.safetensors"), {.backend = Backend::kReference});
  Checkpoint layers;
  model.trace({expected.at("x")}, layers);
  for (const auto& [name, tensor] : expected)
    CHECK(layers.at(name).to_vector<int>() == tensor.to_vector<int>());
  CHECK(Model(fixture("models/int8.safetensors"))(expected.at("x")).to_vector<int>() ==
        expected.at("softmax").to_vector<int>());
}

TEST_CASE("a model that int8 ruins is reported, with the layers to blame") {
  const Shell shell;
  // The second feature is lost beside the first, and is all that the output reads.
  Checkpoint weights;
  weights.add("wide.weight", Tensor({2, 2}, std::vector<float>{1e4, 0, 0, 1}));
  weights.add("pick.weight", Tensor({1, 2}, std::vector<float>{0, 1}));
  save_checkpoint(shell / "w.npz", weights);
  const auto path = shell.write("net.json", R"({"refcnn": 1, "weights": "w.npz",
    "inputs": [{"name": "x", "shape": [1, 2]}],
    "layers": [{"name": "wide", "op": "linear"}, {"name": "pick", "op": "linear"}]})");
  const std::vector<CalibrationData> data = {std::vector<InputData>{random_tensor({64, 2}, 1)}};
  const QuantizeReport report = quantize(Model(path), data, shell / "q.safetensors");
  CHECK(report.poor);
  CHECK(report.keep_float.size() == 2);
  CHECK(contains(report.notes.back(), "keep_float"));

  const Tensor broken({1, 2}, std::vector<float>{0, HUGE_VALF});
  CHECK_ERROR(quantize(Model(path), {std::vector<InputData>{broken}}, shell / "q.safetensors"),
              "NaN or infinity");
}

}  // namespace
}  // namespace refcnn::test
