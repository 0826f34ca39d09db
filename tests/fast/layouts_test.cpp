// The steps that depend on how a value lies in memory, on maps large enough to reach their vectors.
#include <cmath>

#include "compare.hpp"

namespace refcnn::test {
namespace {

/// In planes, as an input comes, or with channels innermost, as a convolution leaves it.
NodeId any_map(GraphMaker& maker, int64_t channels, int64_t side) {
  const NodeId x = maker.input({maker.one_of({1, 1, 2}), channels, maker.between(1, side / 3),
                                maker.between(side / 2, side)});
  return maker.chance(50) ? x : maker.conv(x, channels, 1);
}

bool has_step(const Graph& graph, const std::string& kernel) {
  return std::ranges::count(kernels_of(graph), kernel) > 0;
}

}  // namespace

TEST_CASE("softmax, reductions and norms along every axis") {
  for (unsigned seed = 0; seed < seeds(48); ++seed) {
    GraphMaker maker(seed);
    const int64_t channels = maker.one_of({2, 6, 16, 38}), axis = seed % 4;
    const NodeId x = any_map(maker, channels, 40);
    const Shape shape = maker.shape(x);
    const NodeId norm = maker.add(GroupNorm{maker.weight({channels}), maker.weight({channels}),
                                            maker.one_of({1, 2, channels})},
                                  {x});
    const Shape tail(shape.begin() + axis, shape.end());
    check_against_reference(
        maker.finish(
            {maker.add(Softmax{maker.chance(70) ? Softmax::kPlain : Softmax::kLog, axis}, {x}),
             maker.add(Reduce{static_cast<Reduce::Kind>(seed % 5),
                              axis == 3 || maker.chance(50) ? Shape{axis} : Shape{axis, 3},
                              maker.chance(50)},
                       {x}),
             maker.add(LayerNorm{maker.weight(tail), maker.weight(tail), axis}, {x}),
             maker.chance(50) ? maker.activation(norm)
                              : maker.add(PRelu{maker.weight({channels})}, {norm})}),
        seed, {.whole_batch = true});
  }
}

TEST_CASE("lines with ties, NaN and infinity") {
  GraphMaker maker(1);
  const NodeId x = maker.input({1, 5, 37});
  std::vector<NodeId> outputs;
  for (const int64_t axis : {1, 2}) {
    for (const Op& op :
         std::vector<Op>{ArgMax{ArgMax::kMax, axis}, ArgMax{ArgMax::kMin, axis},
                         Softmax{Softmax::kPlain, axis}, Softmax{Softmax::kLog, axis},
                         Reduce{Reduce::kMax, {axis}}, Reduce{Reduce::kSum, {axis}}})
      outputs.push_back(maker.add(op, {x}));
  }
  const Graph graph = maker.finish(outputs);
  for (const float odd : {NAN, INFINITY, -INFINITY, -95.0F}) {
    std::vector<float> values(element_count(graph.nodes[x].shape));
    for (float& value : values) value = maker.chance(2) ? odd : float(maker.between(-1, 1));
    const std::vector<Tensor> inputs = {Tensor(graph.nodes[x].shape, values)},
                              expected = run_reference(graph, inputs);
    for (const std::string& isa : instruction_sets()) {
      const std::vector<Tensor> actual = run_fast(graph, Plan(graph, {isa}), inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        INFO(isa, ", output ", i, " with ", odd);
        CHECK(relative_error(actual[i], expected[i]) < 1e-6);
      }
    }
  }
}

TEST_CASE("comparisons and choices keep NaN, infinity and the smallest numbers apart") {
  const float odd[] = {NAN, INFINITY, -INFINITY, 0, -0.0F, 0x1p-149F, 1};
  std::vector<float> values;
  for (int i = 0; i < 49; ++i) values.push_back(odd[i % 7]);
  GraphMaker maker(0);
  const NodeId x = maker.input({49});
  const NodeId column = maker.add(Constant{{Tensor({7, 1}, std::vector(odd, odd + 7))}});
  std::vector<NodeId> outputs;
  for (int kind = Compare::kEqual; kind <= Compare::kGreaterEqual; ++kind) {
    const NodeId mask = maker.add(Compare{static_cast<Compare::Kind>(kind)}, {x, column});
    outputs.insert(outputs.end(), {maker.add(Cast{DType::kFloat32}, {mask}),
                                   maker.add(Select{}, {mask, column, x})});
  }
  const Graph graph = maker.finish(outputs);
  const std::vector<Tensor> inputs = {Tensor({49}, values)},
                            expected = run_reference(graph, inputs);
  for (const std::string& isa : instruction_sets()) {
    const std::vector<Tensor> actual = run_fast(graph, Plan(graph, {isa}), inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      INFO(isa, ", output ", i);
      CHECK(std::ranges::equal(actual[i].bytes(), expected[i].cast(DType::kFloat32).bytes()));
    }
  }
}

TEST_CASE("a group norm keeps its digits far from 0") {
  GraphMaker maker(2);
  const Graph graph =
      maker.finish({maker.add(GroupNorm{{}, {}, 2}, {maker.input({1, 4, 30, 30})})});
  std::vector<float> values = random_inputs(graph, 2)[0].to_vector<float>();
  for (float& value : values) value += 30'000;
  const std::vector<Tensor> inputs = {Tensor(graph.nodes[0].shape, values)};
  CHECK(relative_error(run_fast(graph, Plan(graph), inputs)[0], run_reference(graph, inputs)[0]) <
        2e-6);
}

TEST_CASE("products of two tensors, either of them transposed") {
  for (unsigned seed = 0; seed < seeds(24); ++seed) {
    GraphMaker maker(seed);
    const auto matrices = [&](int64_t count, int64_t rows, int64_t columns) {
      return maker.chance(50)
                 ? maker.input({count, rows, columns})
                 : maker.add(Permute{{0, 2, 1}}, {maker.input({count, columns, rows})});
    };
    const int64_t depth = maker.between(1, 20);
    const NodeId a = matrices(2, maker.between(1, 15), depth),
                 b = matrices(maker.between(1, 2), depth, maker.between(1, 80));
    check_against_reference(maker.finish({maker.add(MatMul{}, {a, b})}), seed,
                            {.whole_batch = true});
  }
}

TEST_CASE("a convolution with few outputs goes along the pixels") {
  for (unsigned seed = 0; seed < seeds(24); ++seed) {
    GraphMaker maker(seed);
    const int64_t outputs = 1 + seed % 8, channels = maker.between(1, 5);
    NodeId x =
        maker.input({maker.between(1, 2), channels, seed < 4 ? 30 : 9, maker.between(24, 44)});
    if (maker.chance(50)) x = maker.conv(x, channels, 1);
    x = maker.add(Conv{maker.weight({outputs, channels, maker.between(1, 3), 3}),
                       maker.weight({outputs}),
                       {},
                       {maker.between(0, 2), 1, 1, maker.between(0, 2)},
                       {1, maker.between(1, 2)},
                       1,
                       maker.chance(30) ? PadMode::kReflect : PadMode::kConstant},
                  {x});
    if (maker.chance(30)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
    const Graph graph = maker.finish({maker.chance(50) ? maker.activation(x) : x});
    if (outputs <= 2 && instruction_sets().size() > 1) CHECK(has_step(graph, "planar conv"));
    check_against_reference(graph, seed, {.whole_batch = true});
  }
}

TEST_CASE("so does a transposed one, with phases of unlike windows or of none") {
  for (unsigned seed = 0; seed < seeds(48); ++seed) {
    GraphMaker maker(seed);
    const int64_t outputs = 1 + seed % 4, channels = maker.between(1, 5);
    const auto pair = [&](int64_t low, int64_t high) {
      return Shape{maker.between(low, high), maker.between(low, high)};
    };
    NodeId x = maker.input({maker.between(1, 2), channels, 11, maker.between(21, 30)});
    if (maker.chance(50)) x = maker.conv(x, channels, 1);
    x = maker.add(
        ConvTranspose{maker.weight({channels, outputs, maker.between(1, 5), maker.between(1, 9)}),
                      maker.weight({outputs}),
                      pair(1, 3),
                      {maker.between(-1, 1), 1, 0, maker.between(0, 2)},
                      pair(1, 2),
                      pair(0, 1)},
        {x});
    if (maker.chance(30)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
    const Graph graph = maker.finish({maker.chance(50) ? maker.activation(x) : x});
    if (outputs <= 2 && instruction_sets().size() > 1) CHECK(has_step(graph, "planar conv"));
    check_against_reference(graph, seed, {.whole_batch = true});
  }
}

TEST_CASE("any layer can store into the padding of the next") {
  for (unsigned seed = 0; seed < seeds(60); ++seed) {
    GraphMaker maker(seed);
    const NodeId x =
        maker.any_layer(maker.conv(maker.input({1, 3, 7, 9}), maker.one_of({5, 16}), 1));
    const int64_t channels = maker.shape(x)[1];
    check_against_reference(
        maker.finish({seed % 2 == 0 ? maker.any_conv(x)
                                    : maker.conv(x, channels, 3, maker.between(1, 2), channels)}),
        seed);
  }
}

TEST_CASE("a value that several layers pad") {
  for (unsigned seed = 0; seed < seeds(16); ++seed) {
    GraphMaker maker(seed);
    const NodeId x = maker.activation(maker.conv(any_map(maker, 5, 30), 12, 1));
    check_against_reference(maker.finish({maker.conv(x, 12, 3, 2, 12), maker.conv(x, 12, 3, 1, 12),
                                          maker.conv(x, 9, seed % 4 == 0 ? 5 : 3, 2)}),
                            seed);
  }
}

TEST_CASE("transpositions, and resizes that write the caller's buffer") {
  for (unsigned seed = 0; seed < seeds(40); ++seed) {
    GraphMaker maker(seed);
    const NodeId x = any_map(maker, maker.one_of({1, 3, 7, 70}), seed < 4 ? 70 : 18);
    const Shape orders[] = {{0, 2, 3, 1}, {1, 0, 3, 2}, {3, 2, 1, 0}};
    check_against_reference(
        maker.finish(
            {seed % 2 == 0 ? maker.any_resize(x) : maker.add(Permute{orders[seed % 3]}, {x})}),
        seed);
  }
}

TEST_CASE("the halves of a split are joined again without a copy") {
  GraphMaker maker(3);
  const NodeId both = maker.conv(maker.input({1, 3, 5, 5}), 32, 1);
  const NodeId kept = maker.add(Slice{1, 0, 16}, {both}), changed = maker.add(Slice{1, 16}, {both});
  const Graph graph = maker.finish(
      {maker.conv(maker.add(Concat{}, {kept, changed, maker.conv(changed, 16, 1)}), 9, 1)});
  CHECK(kernels_of(graph) == std::vector<std::string>{"conv 1x1", "conv 1x1", "conv 1x1", "copy"});
  check_against_reference(graph, 3);
}

TEST_CASE("exp and log are accurate over all of float's range") {
  std::vector<float> values = {0,         -1,      1,     INFINITY, -INFINITY, NAN,
                               0x1p-149F, 3.4e38F, 88.7F, 89,       -103,      -110};
  for (int i = -140; i < 128; ++i)
    values.insert(values.end(), {std::ldexp(1.4142F, i), std::ldexp(1.0001F, i), float(i) * 0.69F});
  const Tensor input({std::ssize(values)}, values);
  for (const Unary::Kind kind : {Unary::kExp, Unary::kLog}) {
    GraphMaker maker(0);
    const Graph graph = maker.finish({maker.add(make_unary(kind), {maker.input(input.shape())})});
    for (const std::string& isa : instruction_sets()) {
      const auto got = run_fast(graph, Plan(graph, {isa}), {input})[0].to_vector<float>();
      for (size_t i = 0; i < values.size(); ++i) {
        const float exact = kind == Unary::kExp ? std::exp(values[i]) : std::log(values[i]);
        INFO(isa, " ", values[i], " gives ", got[i]);
        CHECK((got[i] == exact || (std::isnan(got[i]) && std::isnan(exact)) ||
               std::abs(got[i] - exact) <= 3e-7F * std::abs(exact) + 0x1p-149F));
      }
    }
  }
}

}  // namespace refcnn::test
