// Every kernel, on every instruction set, over shapes that cover the edges of its tiles.
#include <cmath>

#include "compare.hpp"

namespace refcnn::test {

TEST_CASE("random graphs of every op") {
  for (unsigned seed = 0; seed < seeds(400); ++seed) {
    check_against_reference(random_graph(seed), seed, {.whole_batch = seed % 2 == 0});
  }
}

TEST_CASE("random graphs of integers and booleans are exact") {
  for (unsigned seed = 0; seed < seeds(300); ++seed)
    check_against_reference(random_typed_graph(seed), seed);
}

TEST_CASE("random quantized graphs have the reference's bits, with every rounding") {
  for (unsigned seed = 0; seed < seeds(400); ++seed)
    check_against_reference(random_quantized_graph(seed), seed);
}

TEST_CASE("pools and resizes agree with the reference's direct loops") {
  for (unsigned seed = 0; seed < seeds(40); ++seed)
    check_against_reference(random_resamplings(seed), seed);
}

TEST_CASE("NaN and infinity reach only the outputs that depend on them") {
  for (unsigned seed = 0; seed < seeds(24); ++seed) {
    GraphMaker maker(seed);
    const NodeId x = maker.input({1, 8, 13, 13});
    const auto sloped = [&](NodeId y) {
      return maker.add(PRelu{maker.weight({maker.shape(y)[1]})}, {y});
    };
    const Graph graph =
        maker.finish({sloped(maker.conv(x, 40, 3)), maker.conv(x, 8, 3, 2),
                      sloped(maker.conv(x, 44, 3, 1, 4)), maker.any_conv(x), maker.any_pool(x)});
    std::vector<float> values = random_inputs(graph, seed)[0].to_vector<float>();
    values[maker.between(0, std::ssize(values) - 1)] = seed % 2 == 0 ? NAN : INFINITY;
    const std::vector<Tensor> inputs = {Tensor(graph.nodes[x].shape, values)};
    const std::vector<Tensor> expected = run_reference(graph, inputs);
    const std::vector<Tensor> actual = run_fast(
        graph, Plan(graph, {.algorithm = static_cast<ConvAlgorithm>(seed / 2 % 4)}), inputs);
    INFO("seed ", seed, ": ", describe(graph));
    for (size_t i = 0; i < expected.size(); ++i)
      CHECK(relative_error(actual[i], expected[i]) < 2e-5);
  }
}

TEST_CASE("the GEMM kernel at every tile height and panel width") {
  for (unsigned seed = 0; seed < 17 * 5; ++seed) {
    GraphMaker maker(seed);
    const NodeId x = maker.input({1 + seed % 17, maker.between(1, 19)});
    const int64_t outputs = seed / 17 * 16 + maker.between(1, 16);
    const Linear linear{maker.weight({outputs, maker.shape(x)[1]}), maker.weight({outputs})};
    check_against_reference(maker.finish({maker.add(linear, {x})}), seed);
  }
}

TEST_CASE("convolutions with every attribute, and what is fused after them") {
  for (unsigned seed = 0; seed < seeds(120); ++seed) {
    GraphMaker maker(seed);
    NodeId x =
        maker.input({1, maker.one_of({3, 8, 20, 32}), maker.between(1, 12), maker.between(1, 17)});
    x = seed % 4 == 0 ? maker.any_conv_transpose(x) : maker.any_conv(x);
    if (maker.chance(50)) x = maker.batch_norm(x);
    if (maker.chance(50)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
    if (maker.chance(50)) x = maker.activation(x);
    check_against_reference(maker.finish({x}), seed);
  }
}

TEST_CASE("a gated activation after any number of rows, whole vectors or not") {
  for (unsigned seed = 0; seed < seeds(60); ++seed) {
    GraphMaker maker(seed);
    const NodeId x = maker.input({1, 11, 1 + seed % 3, 1 + seed % 13});
    const Unary gate = make_unary(seed % 2 == 0 ? Unary::kSilu : Unary::kHardSwish);
    const int64_t channels = maker.between(2, 70);
    const NodeId wide = maker.add(gate, {maker.conv(x, channels, 1)});
    const NodeId mixed = maker.add(gate, {maker.conv(wide, channels, 3, 1, channels)});
    check_against_reference(maker.finish({mixed, maker.add(gate, {x})}), seed);
  }
}

TEST_CASE("each kind of convolution takes in a residual and a PReLU") {
  for (unsigned seed = 0; seed < seeds(32); ++seed) {
    GraphMaker maker(seed);
    NodeId x = maker.input({maker.between(1, 2), 6, seed % 8 < 4 ? 7 : 23, seed % 8 < 4 ? 6 : 14});
    const int64_t channels = 2 * maker.between(5, 40);
    const std::pair<int64_t, int64_t> kernels_and_groups[] = {
        {1, 1}, {3, channels}, {1, 1}, {3, 1}, {1, channels}, {3, channels / 2}};
    for (const auto& [kernel, groups] : kernels_and_groups) {
      x = maker.conv(x, channels, kernel, 1, groups);
      if (maker.chance(40)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
      x = maker.add(PRelu{maker.weight({maker.chance(20) ? 1 : channels})}, {x});
    }
    const Graph graph = maker.finish({x});
    const PlanOptions options{.algorithm = static_cast<ConvAlgorithm>(seed % 4),
                              .whole_batch = true};
    CHECK(std::ranges::count(kernels_of(graph, options), "elementwise") == 0);
    check_against_reference(graph, seed, options);
  }
}

TEST_CASE("a sum long enough to go in several blocks") {
  GraphMaker maker(1);
  const NodeId x = maker.input({1, 1000, 3, 3});
  const NodeId sum = maker.add(Binary{}, {maker.conv(x, 70, 3, 2), maker.input({1, 70, 2, 2})});
  check_against_reference(maker.finish({maker.activation(sum)}), 1);
}

TEST_CASE("each algorithm for a 3x3 convolution") {
  const std::pair<ConvAlgorithm, std::string> algorithms[] = {
      {ConvAlgorithm::kDirect, "conv 3x3"},
      {ConvAlgorithm::kWinograd2, "winograd 2x2"},
      {ConvAlgorithm::kWinograd4, "winograd 4x4"},
      {ConvAlgorithm::kWinogradFewTiles, "winograd 4x4, few tiles"}};
  for (unsigned seed = 0; seed < seeds(80); ++seed) {
    GraphMaker maker(seed);
    const int64_t side = seed % 4 == 3 ? 6 : seed < 8 ? 45 : 11;
    NodeId x = maker.input({maker.between(1, 2), maker.between(1, side == 6 ? 70 : 18),
                            maker.between(3, side), maker.between(3, side)});
    const int64_t outputs = maker.between(1, seed < 8 ? 20 : 90);
    const Shape padding = {maker.between(0, 2), maker.between(0, 2), maker.between(0, 2),
                           maker.between(0, 2)};
    x = maker.add(Conv{maker.weight({outputs, maker.shape(x)[1], 3, 3}),
                       maker.weight({outputs}),
                       {seed % 8 == 1 ? 2 : 1},
                       padding,
                       {},
                       1,
                       maker.chance(25) ? PadMode::kReflect : PadMode::kConstant},
                  {x});
    if (maker.chance(50)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
    if (maker.chance(50))
      x = maker.add(make_unary(maker.chance(50) ? Unary::kRelu : Unary::kSilu), {x});
    const Graph graph = maker.finish({x});
    const PlanOptions options{.algorithm = algorithms[seed % 4].first, .whole_batch = true};
    const std::vector<std::string> kernels = kernels_of(graph, options);
    CHECK(std::count(kernels.begin(), kernels.end(), algorithms[seed % 4].second) == 1);
    check_against_reference(graph, seed, options);
  }
}

TEST_CASE("depthwise and max-pool windows, alone and between convolutions") {
  for (unsigned seed = 0; seed < seeds(72); ++seed) {
    GraphMaker maker(seed);
    const int64_t side = seed % 3 == 0 ? 44 : 16;
    NodeId x = maker.input({maker.one_of({1, 1, 2}), maker.between(2, 6),
                            maker.between(side / 4, side), maker.between(side / 4, side)});
    if (seed % 4 != 0) {
      x = maker.activation(
          maker.conv(x, maker.between(2, side == 16 ? 100 : 36), maker.one_of({1, 1, 3})));
    }
    const int64_t channels = maker.shape(x)[1];
    const int64_t stride = maker.between(1, 2);
    if (seed % 5 == 0) {
      x = maker.add(Pool{Pool::kMax, {3}, {stride}, {maker.between(0, 1)}, {}, maker.chance(50)},
                    {x});
    } else {
      x = maker.activation(
          maker.conv(x, channels, maker.one_of({1, 3, 3, 5, 7}), stride, channels));
    }
    if (maker.chance(60)) x = maker.conv(x, maker.between(1, 20), 1);
    if (maker.chance(40)) x = maker.add(Binary{}, {x, maker.input(maker.shape(x))});
    check_against_reference(maker.finish({x}), seed,
                            {.algorithm = ConvAlgorithm::kDirect, .whole_batch = true});
  }
}

TEST_CASE("each activation is accurate element by element, and keeps NaN") {
  std::vector<float> values = {NAN, 0, 1e-20F, -1e-20F, 1e-4F, -1e-4F, 80, -80, 1e30F, -1e30F};
  for (int i = -400; i <= 400; ++i) values.push_back(float(i) * 0.031F);
  const Tensor input({std::ssize(values)}, values);
  for (int kind = Unary::kRelu; kind <= Unary::kSoftplus; ++kind) {
    GraphMaker maker(0);
    const Unary op = make_unary(static_cast<Unary::Kind>(kind));
    const Graph graph = maker.finish({maker.add(op, {maker.input(input.shape())})});
    const std::vector<double> exact = run_reference(graph, {input})[0].to_vector<double>();
    for (const std::string& isa : instruction_sets()) {
      INFO(op_name(op), " on ", isa);
      const auto got = run_fast(graph, Plan(graph, {isa}), {input})[0].to_vector<double>();
      CHECK(std::isnan(got[0]));
      double worst = 0;
      for (size_t i = 1; i < values.size(); ++i) {
        // A gated activation is x times a factor up to 1, so its error goes with x as well.
        const double size = std::abs(exact[i]) + std::min(std::abs(values[i]), 8.0F) + 1e-30;
        worst = std::max(worst, std::abs(got[i] - exact[i]) / size);
      }
      CHECK(worst < 4e-7);
    }
  }
}

}  // namespace refcnn::test
