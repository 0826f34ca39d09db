#include "graph/batch.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"

namespace refcnn::test {
namespace {

Shape shape_after(Op op, const std::vector<Shape>& inputs) {
  GraphBuilder builder;
  std::vector<NodeId> ids;
  ids.reserve(inputs.size());
  for (const Shape& shape : inputs)
    ids.push_back(builder.add(builder.unused_name("x"), Input{shape}));
  return builder.shape(builder.add("layer", std::move(op), ids));
}

Weight named(const std::string& key, const Shape& shape) { return {random_tensor(shape, 0), key}; }

Graph single_layer(const Op& op, const Shape& input) {
  GraphMaker maker(0);
  return maker.finish({maker.add(op, {maker.input(input)})});
}

}  // namespace

TEST_CASE("shapes follow PyTorch's rules") {
  const Shape image = {1, 4, 7, 10};
  CHECK(shape_after(Conv{named("w", {6, 2, 3, 3}), {}, {2}, {1}, {}, 2}, {image}) ==
        Shape{1, 6, 4, 5});
  CHECK(shape_after(ConvTranspose{named("w", {4, 3, 3, 3}), {}, {2}, {1}, {}, {1}}, {image}) ==
        Shape{1, 3, 14, 20});
  CHECK(shape_after(Pool{Pool::kMax, {2}, {}, {}, {}, true}, {image}) == Shape{1, 4, 4, 5});
  CHECK(shape_after(Pool{Pool::kMax, {2}, {}, {1}, {}, true}, {image}) == Shape{1, 4, 4, 6});
  CHECK(shape_after(Resize{{}, {1.5}}, {image}) == Shape{1, 4, 10, 15});
  CHECK(shape_after(Slice{-1, -2, -100, -3}, {image}) == Shape{1, 4, 7, 3});
  CHECK(shape_after(Reshape{Reshape::kReshape, {0, -1, 5}}, {image}) == Shape{1, 56, 5});
  CHECK(shape_after(Reshape{Reshape::kFlatten}, {image}) == Shape{1, 280});
  CHECK(shape_after(Binary{}, {image, {4, 1, 1}}) == image);
}

TEST_CASE("an error names the layer, the weight, and what was found and expected") {
  const Shape image = {1, 4, 7, 10};
  CHECK_ERROR(shape_after(Conv{named("c.weight", {6, 3, 3, 3})}, {image}),
              "layer 'layer' (conv): 'c.weight' is 6x3x3x3, which does not fit an input of 4");
  CHECK_ERROR(shape_after(Conv{named("w", {6, 4, 3, 3}), named("c.bias", {2, 3})}, {image}),
              "'c.bias' is 2x3, but must be 6");
  CHECK_ERROR(shape_after(Conv{named("w", {6, 4, 3, 3}), {}, {0}}, {image}), "stride is 0");
  CHECK_ERROR(shape_after(Pool{Pool::kMax, {8}}, {image}), "smaller than its kernel");
  CHECK_ERROR(shape_after(Binary{}, {image, {4}}), "do not broadcast");
  CHECK_ERROR(shape_after(Concat{}, {image, {1, 4, 7, 9}}), "cannot join");
  CHECK_ERROR(shape_after(Slice{1, 3, 3}, {image}), "would be empty");
  CHECK_ERROR(shape_after(Permute{{0, 1, 1, 2}}, {image}), "each axis");
  CHECK_ERROR(shape_after(Resize{{1 << 20, 1 << 20}}, {image}), "over the limit");
}

TEST_CASE("resolving an op again changes nothing, and every op has a name that makes it") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const Graph graph = random_graph(seed);
    for (Node node : graph.nodes) CHECK(resolve(node.op, graph.input_shapes(node)) == node.shape);
  }
  for (const std::string& name : op_names()) CHECK(op_name(*make_op(name)) == name);
}

TEST_CASE("a graph given a larger batch computes each sample as it did alone") {
  int rebatched = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    const Graph graph = random_graph(seed);
    Graph twice;
    const int64_t batch = graph.nodes[0].shape[0];
    if (error_of([&] { twice = with_batch(graph, 2 * batch); }) != "no error") continue;
    ++rebatched;
    std::vector<double> inputs;
    std::vector<double> expected;
    for (unsigned half = 0; half < 2; ++half) {
      const std::vector<Tensor> given = random_inputs(graph, half);
      for (const double value : given[0].to_vector<double>()) inputs.push_back(value);
      for (const double value : run_reference(graph, given)[0].to_vector<double>()) {
        expected.push_back(value);
      }
    }
    INFO("seed ", seed, ": ", describe(graph));
    const Tensor both = run_reference(twice, {Tensor(twice.nodes[0].shape, inputs)})[0];
    CHECK(relative_error(both, Tensor(both.shape(), expected)) < 1e-12);
  }
  CHECK(rebatched > 100);
}

TEST_CASE("a layer that mixes samples refuses another batch size") {
  for (const Op& op : {Op(Softmax{Softmax::kPlain, 0}), Op(Reduce{Reduce::kMean, {0}, true}),
                       Op(Slice{0, 0, 1})}) {
    CHECK_ERROR(with_batch(single_layer(op, {1, 3}), 2), "independently");
  }
}

}  // namespace refcnn::test
