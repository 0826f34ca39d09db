#include <cmath>

#include "api/sample.hpp"
#include "core/strided.hpp"
#include "refcnn/verify.hpp"

namespace refcnn::test {
namespace {

/// PyTorch's values of the named layers of the sample.
Checkpoint recorded(const std::vector<std::string>& names) {
  const Checkpoint all = load_checkpoint(sample("sneaker-layers.npz"));
  Checkpoint trace;
  for (const std::string& name : names) trace.add(name, all.at(name));
  return trace;
}

Tensor filled(const Shape& shape, float value) {
  return {shape, std::vector(element_count(shape), value)};
}

Report verified_against_itself(const Model& model, const Tensor& input) {
  Checkpoint trace;
  model.trace({input}, trace);
  return verify_trace(model, trace);
}

TEST_CASE("a port is right only when its output was compared") {
  const Model model = sample_model();
  CHECK(verify_trace(model, recorded({"input", "fc"})).ok());

  Checkpoint trace = recorded({"input", "conv1"});
  const Report report = verify_trace(model, trace);
  CHECK(report.findings.empty());
  CHECK_FALSE(report.ok());
  CHECK_FALSE(report.complete());
  CHECK(contains(report_text(report), "as far as conv1"));
  CHECK(verify_trace(model, trace, {.partial = true}).ok());
  trace.add("scores", filled({10}, 7));
  CHECK_FALSE(verify_trace(model, trace, {.partial = true}).ok());
}

TEST_CASE("an output that a NaN in the input reaches is not compared") {
  Checkpoint trace;
  trace.add("input", filled({1, 1, 28, 28}, NAN));
  trace.add("fc", filled({1, 10}, NAN));
  const Report report = verify_trace(sample_model(), trace);
  CHECK_FALSE(report.ok());
  REQUIRE(report.missing.size() == 1);
  CHECK(contains(report.missing[0].reason, "NaN"));
}

TEST_CASE("an output whose printed digits hide everything is not compared") {
  const Model model = described(R"({"shape": [1, 1000]})", R"({"name": "p", "op": "softmax"})");
  Checkpoint trace;
  trace.add("p", filled({1000}, 0).with_printed_digits({1, 1}));
  const Report report = verify_trace(model, trace, {{random_tensor({1, 1000}, 1)}});
  CHECK_FALSE(report.ok());
  CHECK(report.findings.empty());
  CHECK(report.layers.size() == 1);
}

TEST_CASE("a given input is exact, however few digits it shows") {
  const Model model = described(R"({"shape": [1, 8]})", R"({"name": "y", "op": "neg"})");
  const Tensor ones = filled({1, 8}, 1).with_printed_digits({1, 2});
  Checkpoint trace;
  trace.add("input", ones);
  trace.add("y", filled({1, 8}, -1.01F));
  CHECK_FALSE(verify_trace(model, trace, {{ones}}).findings.empty());
}

TEST_CASE("an input of zeros is weak evidence") {
  const Report report = verified_against_itself(sample_model(), filled({1, 1, 28, 28}, 0));
  REQUIRE_FALSE(report.notes.empty());
  CHECK(contains(report.notes[0], "weak evidence"));
}

TEST_CASE("a trace in the order of a channels-last source passes, shaped or flat") {
  for (const char* file :
       {"keras/functions-3.keras", "keras/weighted-3.keras", "tflite/real_only-float.tflite"}) {
    for (const Backend backend : {Backend::kFast, Backend::kReference}) {
      const Model model(fixture(file), {.backend = backend});
      std::vector<Tensor> inputs;
      for (const TensorInfo& input : model.inputs())
        inputs.push_back(random_tensor(input.shape, 1, 0.1F, 2));
      Checkpoint shaped, flat;
      model.trace(inputs, shaped);
      for (const LayerInfo& layer : model.layers()) {
        const Tensor* values = shaped.find(layer.output.name);
        if (values == nullptr) continue;
        CHECK(values->shape() == layer.output.shape);
        flat.add(layer.output.name, values->reshaped({values->size()}));
      }
      for (const Checkpoint& trace : {shaped, flat}) {
        const Report report = verify_trace(model, trace);
        const std::string text = file + report_text(report);
        CHECK_MESSAGE(report.ok(), text);
      }
    }
  }
}

TEST_CASE("a flatten with the channels last is right where the next weights suit it") {
  const Model model = sample_model();
  const Checkpoint right = recorded({"pool2", "fc"});
  const Tensor& map = right.at("pool2");
  const Tensor flat = permuted(map, {0, 2, 3, 1}).reshaped({1, map.size()});
  const auto verified = [&](const Tensor& scores) {
    Checkpoint trace = recorded({"pool2"});
    trace.add("flatten", flat);
    trace.add("fc", scores);
    return verify_trace(model, trace);
  };
  CHECK(verified(right.at("fc")).ok());

  const Checkpoint weights = load_checkpoint(sample("model.pth"));
  std::vector<float> scores = weights.at("fc.bias").to_vector<float>();
  const std::vector<float> weight = weights.at("fc.weight").to_vector<float>();
  const std::vector<float> x = flat.to_vector<float>();
  for (size_t i = 0; i < weight.size(); ++i) scores[i / x.size()] += weight[i] * x[i % x.size()];
  const Report forgot = verified(Tensor({10}, scores));
  REQUIRE(forgot.findings.size() == 1);
  CHECK(forgot.findings[0].cause == "flatten-order");
}

}  // namespace
}  // namespace refcnn::test
