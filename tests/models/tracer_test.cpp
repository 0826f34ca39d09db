// What the import layer promises to every importer.
#include "models/import/algebra.hpp"

#include <cmath>

#include "helpers.hpp"

namespace refcnn::test {
namespace {

int permutes_in(const Graph& graph) {
  return int(std::count_if(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    return std::holds_alternative<Permute>(node.op);
  }));
}

/// A channels-last network. `as_written` spells out the permutes around each convolution.
Graph channels_last_network(bool as_written) {
  Algebra math({}, 1 << 20);
  const auto conv = [&](const Value& x, unsigned seed) {
    const Conv op{{random_tensor({4, x.size(3), 3, 3}, seed)}};
    return as_written ? math.permute(math.apply(op, {math.permute(x, {0, 3, 1, 2})}), {0, 2, 3, 1})
                      : math.apply_channels_last(op, x);
  };
  Value x = conv(math.input("x", {2, 7, 8, 3}, DType::kFloat32), 1);
  x = math.mul(x, Value(random_tensor({4}, 2)));
  x = math.apply(Pad{{0, 1, 0, 0}, {0, 0, 2, 0}},
                 {math.concat({x, math.apply(Softmax{Softmax::kPlain, 3}, {x})}, 3)});
  x = conv(x, 3);
  return math.finish({{"flat", math.reshape(x, {0, -1})},
                      {"means", math.apply(Reduce{Reduce::kMean, {1, 2}}, {x})}});
}

TEST_CASE("a channels-last source keeps the graph's order between its convolutions") {
  const Graph graph = channels_last_network(false), plain = channels_last_network(true);
  CHECK(permutes_in(graph) == 2);
  const Tensor x = random_tensor({2, 7, 8, 3}, 4);
  for (const int i : {0, 1}) {
    CHECK(relative_error(run_reference(graph, {x})[i], run_reference(plain, {x})[i]) < 1e-14);
  }
  CHECK(graph.nodes[graph.inputs[0]].channel_axis == 3);
  CHECK(graph.nodes[2].source_order == Shape{0, 2, 3, 1});
}

TEST_CASE("constants fold in their source's type") {
  Algebra math({}, 1 << 20);
  const Value steps = math.range(Value::whole(49), Value::whole(50), Value::whole(1));
  CHECK(math.unary(Unary::kFloor, math.scaled(steps, 1.0 / 49)).number() ==
        std::floor(49 * float(1.0 / 49)));
  const Value byte = math.cast(Value::wholes({1}, {200}), DType::kUInt8);
  CHECK(math.add(byte, byte).integer() == 144);
  CHECK(math.add(Value::whole((int64_t{1} << 60) + 1), Value::whole(2)).integer() ==
        (int64_t{1} << 60) + 3);
}

}  // namespace
}  // namespace refcnn::test
