#include "verify/verify.hpp"

#include <cmath>

#include "core/strided.hpp"
#include "port.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"
#include "verify/hypotheses.hpp"
#include "verify/pattern.hpp"

namespace refcnn::test {
namespace {

std::string causes(const Report& report) {
  std::string text;
  for (const auto& finding : report.findings) text += finding.layer + " " + finding.cause + "; ";
  return text;
}

TEST_CASE("the fast back end's layers and outputs raise no alarm on random graphs") {
  for (unsigned seed = 0; seed < seeds(100); ++seed) {
    const SizedModel model(random_graph(seed), {});
    const Graph& graph = model.graph();
    const std::vector<Tensor> inputs = random_inputs(graph, seed);
    Checkpoint trace;
    const std::vector<Tensor> outputs = model.trace(inputs, trace);
    verify::GivenInputs given;
    for (size_t i = 0; i < inputs.size(); ++i) given[graph.inputs[i]] = {inputs[i]};
    Report report = verify::verify_layers(graph, given, trace);
    verify::verify_fast_path(graph, inputs, outputs, report);
    INFO(seed, describe(graph), report_text(report));
    CHECK(report.findings.empty());
  }
}

TEST_CASE("a mistake is named in its own layer, from every layer or from the output alone") {
  const Change epsilon = in<BatchNorm>("bn", [](auto& op) { op.eps = 2e-3; });
  const Change no_bias = in<Conv>("conv2", [](auto& op) { op.bias = {}; });
  const std::tuple<Change, std::string, std::string> cases[] = {
      {{}, "", "only by rounding"},
      {epsilon, "bn batchnorm-epsilon; ", "epsilon 2e-3; the model has 1e-5"},
      {no_bias, "conv2 bias-missing; ", "bias"},
      {in<Unary>("act", [](auto& op) { op.alpha = 0.15; }), "act activation-variant; ", "of 0.15;"},
      {in<Pool>("pool", [](auto& op) { op.ceil_mode = true; }), "pool ceil-mode; ", "rounded up"},
      {in<Conv>("conv1",
                [](auto& op) {
                  op.weight = {permuted(op.weight.tensor, {0, 2, 3, 1}).reshaped({4, 3, 3, 3})};
                }),
       "conv1 weight-layout; ", "OHWI"},
      {in<Conv>("conv2", [](auto& op) { op.weight = {op.weight.tensor.cast(DType::kBFloat16)}; }),
       "conv2 reduced-precision; ", "bfloat16"},
      {[=](const std::string& name, Op& op) { epsilon(name, op), no_bias(name, op); },
       "bn batchnorm-epsilon; conv2 bias-missing; ", "2e-3"}};
  for (const auto& [change, wanted, words] : cases) {
    for (const Store& store : {kAll, kOutput, kFlatChannelsLast}) {
      const Report report = verified(change, store);
      const std::string text = report_text(report);
      INFO(text);
      CHECK(causes(report) == std::string(wanted));
      CHECK(contains(text, words));
    }
  }
}

TEST_CASE("each mistake's estimate is its replay, but for rounding") {
  const Graph graph = network();
  const verify::GivenInputs given = {{0, {random_inputs(graph, 1)[0]}}};
  const verify::Replay replay(graph, given);
  const verify::Segment segment = replay.segment_to(graph.outputs[0].node);
  const verify::Outcome plain = replay.run(segment, {}, false);
  int compared = 0;
  for (const verify::Candidate& candidate : verify::candidates_for(replay, segment, 1)) {
    const verify::Hypothesis& hypothesis = candidate.hypothesis;
    if (hypothesis[0].mistake->cause == verify::Cause::kReducedPrecision) continue;
    double work = 0;
    Array exact;
    error_of([&] { exact = replay.rerun(segment, hypothesis, plain, work); });
    if (exact.values.empty()) continue;  // The mistake does not fit these shapes.
    const Array estimate = verify::estimate(run_fast, replay, segment, hypothesis, plain, work);
    INFO(name_of(hypothesis[0].mistake->cause));
    CHECK(relative_error(to_tensor(estimate), to_tensor(exact)) < 1e-5);
    ++compared;
  }
  CHECK(compared > 50);
}

TEST_CASE("one wrong weight is found, but not from the output alone") {
  const Change wrong = in<Conv>("conv2", [](auto& op) {
    Array weight(op.weight.tensor);
    weight[weight.size() - 5] += 0.01;
    op.weight = {to_tensor(weight)};
  });
  const double work = kSanitized ? 1e8 : 1e12;
  const Report full = verified(wrong, kAll, work);
  REQUIRE(causes(full) == "conv2 weights-wrong; ");
  CHECK(contains(full.findings[0].message, "1 of its 144 weights; number 139"));
  const Report thin = verified(wrong, kOutput, work);
  REQUIRE(causes(thin) == "fc unknown; ");
  CHECK(contains(thin.findings[0].message, "Dump "));
}

TEST_CASE("an unknown error's pattern is described") {
  using Damage = double (*)(const Array&, int64_t);
  const std::pair<Damage, std::string> cases[] = {
      {[](const Array& x, int64_t i) { return x[i] * 1.001; }, "factor of 1.001"},
      {[](const Array& x, int64_t i) { return x[i] + 0.25; }, "offset of 0.25"},
      {[](const Array& x, int64_t i) { return i % 10 < 8 ? x[i] : 0; }, "the last 2 columns"},
      {[](const Array& x, int64_t i) { return x[i] + (i % 10 == 0 || i % 120 < 10); }, "border"},
      {[](const Array& x, int64_t i) { return x[std::max<int64_t>(i - 1, 0)]; }, "by one column"},
      {[](const Array& x, int64_t i) { return x[x.size() - 1 - i]; }, "a permutation"},
      {[](const Array& x, int64_t i) { return std::max(x[i], 0.0); }, "after a ReLU"},
      {[](const Array& x, int64_t i) { return i < 131 ? x[i] : NAN; }, "nan at [0, 1, 1, 1]"}};
  const Array x(random_tensor({1, 4, 12, 10}, 1));
  for (const auto& [damage, words] : cases) {
    Array y = x;
    for (int64_t i = 0; i < x.size(); ++i) y[i] = damage(x, i);
    const std::string text = verify::describe_pattern(x, y, Array(x.shape, 1e-6));
    CHECK_MESSAGE(contains(text, words), text);
  }
  const Store short_layer = [](const std::string& name, const Array&) {
    return name == "conv2" ? std::optional(random_tensor({7}, 1)) : std::nullopt;
  };
  CHECK(contains(report_text(verified({}, short_layer, 1e7)), "wrong size"));
}

TEST_CASE("mistakes that give the same numbers are not guessed between") {
  GraphBuilder builder;
  const NodeId x = builder.add("input", Input{{1, 8}});
  const Weight bias{random_tensor({8}, 1)};
  const NodeId fc = builder.add("fc", Linear{{random_tensor({8, 8}, 2)}, bias}, {x});
  const NodeId shift = builder.add("shift", Constant{bias});
  builder.add_output("output", builder.add("add", Binary{}, {fc, shift}));
  const Graph graph = builder.finish();
  const Tensor input = random_tensor({1, 8}, 3);
  Checkpoint trace;
  run_reference(graph, {input}, [&](const Node& node, const Array& value) {
    if (node.name == "fc") trace.add("output", to_tensor(value).cast(DType::kFloat32));
  });
  const Report report = verify::verify_layers(graph, {{x, {input}}}, trace);
  REQUIRE(causes(report) == "add unknown; ");
  CHECK(contains(report.findings[0].message, "bias-missing in fc"));
  CHECK(contains(report.findings[0].message, "residual-missing in add"));
}

TEST_CASE("a wrong output of the fast back end is refcnn's own fault") {
  const Graph graph = network();
  Report report;
  verify::verify_fast_path(graph, random_inputs(graph, 1), {random_tensor({1, 10}, 2)}, report);
  REQUIRE(causes(report) == "fc unknown; ");
  CHECK(contains(report.findings[0].message, "a fault in refcnn"));
}

TEST_CASE("names from files stay text") {
  const std::string name = "<script>\x1b[2J\xff";
  const Report report{
      {{name, false, 1, 2, {"", 1, 1, {0}, {1}}}}, {{name, "unknown", name}}, {}, {name}};
  CHECK_FALSE(contains(report_html(report), "<script>"));
  CHECK(contains(report_html(report), "data:image/bmp;base64,Qk"));
  CHECK_FALSE(contains(report_text(report), "\x1b"));
  CHECK(contains(report_json(report), "\\u001b"));
}

}  // namespace
}  // namespace refcnn::test
