#include "verify/verify.hpp"

#include <cmath>

#include "api/sized_model.hpp"
#include "core/strided.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"
#include "verify/hypotheses.hpp"

namespace refcnn::test {
namespace {

/// Makes a port's mistake in the op of the named layer.
using Change = std::function<void(const std::string&, Op&)>;

Graph network(const Change& change = {}) {
  unsigned seed = 0;
  const auto weight = [&](const Shape& shape, float low = -0.5, float high = 0.5) {
    return Weight{random_tensor(shape, ++seed, low, high)};
  };
  GraphBuilder builder;
  NodeId last = builder.add("input", Input{{1, 3, 12, 10}});
  const auto add = [&](const std::string& name, Op op, std::vector<NodeId> others = {}) {
    if (change) change(name, op);
    others.insert(others.begin(), last);
    return last = builder.add(name, std::move(op), others);
  };
  add("conv1", Conv{weight({4, 3, 3, 3}), weight({4}), {}, {1}});
  add("bn", BatchNorm{weight({4}, 0.5, 2), weight({4}), weight({4}), weight({4}, 0.2F, 1)});
  const NodeId shortcut = add("act", Unary{Unary::kLeakyRelu, 0.2});
  add("conv2", Conv{weight({4, 4, 3, 3}), weight({4}), {}, {1}});
  add("add", Binary{}, {shortcut});
  add("pool", Pool{Pool::kMax, {3}, {2}});
  add("mean", AdaptivePool{AdaptivePool::kAverage, {2}});
  add("flatten", Reshape{Reshape::kFlatten});
  builder.add_output("output", add("fc", Linear{weight({10, 16}), weight({10})}));
  return builder.finish();
}

/// In float32. `store` may alter a tensor, or drop it.
using Store = std::function<std::optional<Tensor>(const std::string&, Array)>;

Tensor run_fast(Graph graph, const std::vector<Tensor>& inputs) {
  return SizedModel(std::move(graph), {}).run(inputs, Backend::kFast)[0];
}

Report verified(const Change& change, const Store& store, double work = 1e12) {
  const Graph model = network();
  const std::vector<Tensor> inputs = random_inputs(model, 1);
  Checkpoint trace;
  run_reference(network(change), inputs, [&](const Node& node, const Array& value) {
    if (const auto kept = store(node.name, value))
      trace.add(node.name, kept->cast(DType::kFloat32));
  });
  return verify::verify_layers(model, {{0, {inputs[0]}}}, trace, {run_fast, work});
}

const Store kAll = [](const std::string&, Array value) { return to_tensor(std::move(value)); };
const Store kOutput = [](const std::string& name, Array value) {
  return name == "fc" ? std::optional(to_tensor(std::move(value))) : std::nullopt;
};
const Store kFlatChannelsLast = [](const std::string&, Array value) {
  const Tensor tensor = to_tensor(std::move(value));
  return (tensor.rank() == 4 ? permuted(tensor, {0, 2, 3, 1}) : tensor).reshaped({tensor.size()});
};

template <class T, class Action>
Change in(const std::string& layer, Action action) {
  return [=](const std::string& name, Op& op) {
    if (name == layer) action(std::get<T>(op));
  };
}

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
      {epsilon, "bn batchnorm-epsilon; ", "epsilon 2e-3; the model was trained with 1e-5"},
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
    if (hypothesis[0].mistake->cause == "reduced-precision") continue;
    double work = 0;
    Array exact;
    error_of([&] { exact = replay.rerun(segment, hypothesis, plain, work); });
    if (exact.values.empty()) continue;  // The mistake does not fit these shapes.
    const Array estimate = verify::estimate(run_fast, replay, segment, hypothesis, plain, work);
    INFO(hypothesis[0].mistake->cause);
    CHECK(relative_error(to_tensor(estimate), to_tensor(exact)) < 1e-5);
    ++compared;
  }
  CHECK(compared > 50);
}

TEST_CASE("a wrong weight is located, and given no cause") {
  const Change wrong = in<Conv>("conv2", [](auto& op) {
    Array weight(op.weight.tensor);
    weight[weight.size() - 5] += 0.01;
    op.weight = {to_tensor(weight)};
  });
  const double work = kSanitized ? 1e8 : 1e12;
  const Report full = verified(wrong, kAll, work);
  REQUIRE(causes(full) == "conv2 unknown; ");
  CHECK(contains(full.findings[0].message, "only in channel 3"));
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
      {[](const Array& x, int64_t i) { return i < 131 ? x[i] : NAN; }, "nan at [0, 1, 1, 1]"},
      {nullptr, "wrong size"}};
  for (const auto& entry : cases) {
    const Store damaged = [&](const std::string& name, const Array& x) {
      Array y = entry.first != nullptr ? x : Array({7});
      for (int64_t i = 0; entry.first != nullptr && i < x.size(); ++i) y[i] = entry.first(x, i);
      return name == "conv2" ? std::optional(to_tensor(y)) : std::nullopt;
    };
    const Report report = verified({}, damaged, kSanitized ? 1e7 : 1e9);
    REQUIRE(causes(report) == "conv2 unknown; ");
    CHECK_MESSAGE(contains(report.findings[0].message, entry.second), report.findings[0].message);
  }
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
