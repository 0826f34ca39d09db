// What plans promise besides the right numbers.
#include <cfenv>
#include <map>

#include "compare.hpp"

namespace refcnn::test {
namespace {

using Names = std::vector<std::string>;

NodeId shuffle_unit(GraphMaker& maker, NodeId kept, NodeId changed) {
  const Shape half = maker.shape(kept);
  const NodeId joined = maker.add(Concat{}, {kept, maker.conv(changed, half[1], 1)});
  const NodeId split =
      maker.add(Reshape{Reshape::kReshape, {1, 2, half[1], half[2], half[3]}}, {joined});
  const NodeId swapped = maker.add(Permute{{0, 2, 1, 3, 4}}, {split});
  return maker.add(Reshape{Reshape::kReshape, maker.shape(joined)}, {swapped});
}

}  // namespace

TEST_CASE("an inverted residual block is one step") {
  GraphMaker maker(1);
  const NodeId x = maker.input({1, 8, 30, 30});
  const NodeId wide = maker.activation(maker.batch_norm(maker.conv(x, 48, 1)));
  const NodeId mixed = maker.activation(maker.batch_norm(maker.conv(wide, 48, 3, 1, 48)));
  const Graph graph =
      maker.finish({maker.add(Binary{}, {x, maker.batch_norm(maker.conv(mixed, 8, 1))})});
  CHECK(kernels_of(graph) == Names{"copy", "conv + depthwise 3x3 + 1x1", "copy"});
  check_against_reference(graph, 1);
}

TEST_CASE("squeeze-and-excite scales the next layer's weights") {
  GraphMaker maker(2);
  const NodeId x = maker.conv(maker.input({1, 3, 12, 12}), 40, 1);
  const NodeId mean = maker.add(Reduce{Reduce::kMean, {2, 3}, true}, {x});
  const NodeId gate = maker.add(make_unary(Unary::kSigmoid), {maker.conv(mean, 40, 1)});
  const Graph graph = maker.finish({maker.conv(maker.add(Binary{Binary::kMul}, {gate, x}), 70, 1)});
  CHECK(kernels_of(graph) ==
        Names{"conv 1x1", "resample", "conv 1x1", "gate weights", "conv 1x1", "copy"});
  check_against_reference(graph, 2);
}

TEST_CASE("concat, split and shuffle copy nothing") {
  GraphMaker maker(3);
  NodeId x = maker.input({1, 3, 5, 5});
  const NodeId left = maker.conv(x, 29, 1);
  x = shuffle_unit(maker, left, x);
  for (int unit = 0; unit < 2; ++unit) {
    const NodeId kept = maker.add(Slice{1, 0, 29}, {x});
    x = shuffle_unit(maker, kept, maker.add(Slice{1, 29}, {x}));
  }
  const NodeId narrow = maker.conv(x, 16, 1);
  const NodeId joined = maker.add(Concat{}, {narrow, maker.conv(x, 32, 1)});
  const Graph graph = maker.finish({maker.add(Pool{Pool::kAverage, {2}}, {joined})});
  Names expected(6, "conv 1x1");
  expected.insert(expected.end(), {"resample", "copy"});
  CHECK(kernels_of(graph) == expected);
  check_against_reference(graph, 3);
}

TEST_CASE("a trace names each step after its last layer") {
  GraphMaker maker(4);
  const NodeId x = maker.batch_norm(maker.conv(maker.input({2, 3, 6, 6}), 5, 3));
  const Graph graph =
      maker.finish({maker.add(Softmax{}, {maker.add(make_unary(Unary::kRelu), {x})})});
  const std::vector<Tensor> inputs = random_inputs(graph, 4);
  std::map<std::string, Tensor> exact;
  run_reference(graph, inputs,
                [&](const Node& node, const Array& value) { exact[node.name] = to_tensor(value); });

  std::vector<float> output(360);
  Names names;
  Executor(Plan(graph, {.whole_batch = true}), 1)
      .trace(std::array<const void*, 1>{inputs[0].values<float>().data()},
             std::array<void*, 1>{output.data()},
             [&](const std::string& name, const Tensor& value) {
               names.push_back(name);
               CHECK(relative_error(value, exact.at(name)) < 1e-5);
             });
  CHECK(names == Names{"input", "relu", "softmax"});
}

TEST_CASE("a run ignores the caller's floating-point mode, and restores it") {
  const Graph graph = random_graph(7);
  const std::vector<Tensor> inputs = random_inputs(graph, 7);
  const Plan plan(graph);
  const Tensor usual = run_fast(graph, plan, inputs)[0];
  std::fesetround(FE_UPWARD);
  const Tensor upward = run_fast(graph, plan, inputs)[0];
  volatile float one = 1;
  volatile float least = std::numeric_limits<float>::denorm_min();
  const volatile float sum = one + least;
  std::fesetround(FE_TONEAREST);
  CHECK(sum > 1);
  CHECK(relative_error(upward, usual) == 0);
}

TEST_CASE("plans for two sizes pack the weights once") {
  GraphMaker maker(5);
  const Conv conv{maker.weight({64, 64, 1, 1})};
  const auto graph_for = [&](int64_t size) {
    GraphBuilder builder;
    builder.add_output("y",
                       builder.add("conv", conv, {builder.add("x", Input{{1, 64, size, size}})}));
    return builder.finish();
  };
  const PlanOptions options{.shared_weights = make_packed_weights()};
  std::optional<Plan> first(Plan(graph_for(14), options));
  const Graph graph = graph_for(28);
  const Plan second(graph, options);
  CHECK(first->own_weight_bytes() >= 64 * 64 * sizeof(float));
  CHECK(second.own_weight_bytes() < 64 * 64);
  first.reset();
  const std::vector<Tensor> inputs = random_inputs(graph, 5);
  CHECK(relative_error(run_fast(graph, second, inputs)[0], run_reference(graph, inputs)[0]) < 2e-5);
}

TEST_CASE("an unknown instruction set is an error that lists the known ones") {
  CHECK_ERROR(Plan(random_graph(0), {"mmx"}), instruction_sets()[0]);
}

}  // namespace refcnn::test
