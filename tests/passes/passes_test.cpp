#include <numbers>

#include "passes/arena.hpp"
#include "passes/fuse.hpp"
#include "passes/simplify.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"

namespace refcnn::test {
namespace {

struct Spelling : GraphMaker {
  Spelling() : GraphMaker(0) {}

  NodeId number(double value) { return add(Constant{{Tensor({}, std::vector{float(value)})}}); }
  NodeId unary(Unary::Kind kind, NodeId a) { return add(make_unary(kind), {a}); }
  NodeId plus(NodeId a, NodeId b) { return add(Binary{Binary::kAdd}, {a, b}); }
  NodeId times(NodeId a, NodeId b) { return add(Binary{Binary::kMul}, {a, b}); }
  NodeId over(NodeId a, NodeId b) { return add(Binary{Binary::kDiv}, {a, b}); }

  /// The ops after the input that are left of the graph, which must give the same output.
  std::string simplified(NodeId output) {
    const Graph graph = finish({output});
    const Graph simple = simplify(graph);
    const std::vector<Tensor> inputs = random_inputs(graph, 0);
    CHECK(relative_error(run_reference(simple, inputs)[0], run_reference(graph, inputs)[0]) < 1e-7);
    std::string ops;
    for (const Node& node : std::span(simple.nodes).subspan(1))
      ops += std::string(op_name(node.op)) + " ";
    return ops;
  }

  NodeId x = input({1, 4, 5, 5});
};

}  // namespace

TEST_CASE("activations that an exporter spelled out are recognised, and near misses are not") {
  Spelling s;
  SUBCASE("SiLU") { CHECK(s.simplified(s.times(s.unary(Unary::kSigmoid, s.x), s.x)) == "silu "); }
  SUBCASE("hardswish") {
    const NodeId gate = s.unary(Unary::kRelu6, s.plus(s.x, s.number(3)));
    CHECK(s.simplified(s.over(s.times(s.x, gate), s.number(6))) == "hardswish ");
  }
  SUBCASE("GELU") {
    const NodeId erf = s.unary(Unary::kErf, s.over(s.x, s.number(std::numbers::sqrt2)));
    CHECK(s.simplified(s.times(s.times(s.x, s.plus(erf, s.number(1))), s.number(0.5))) == "gelu ");
  }
  SUBCASE("Keras's hard sigmoid") {
    const NodeId gate = s.add(Unary{Unary::kHardSigmoid, 0.2, 0.5}, {s.x});
    CHECK(s.simplified(s.times(s.x, gate)) == "hardsigmoid mul ");
  }
}

TEST_CASE("zero padding joins the convolution after it, and other padding does not") {
  for (const double value : {0, 1}) {
    Spelling s;
    const NodeId padded =
        s.add(Pad{{0, 1}, {2, 1}, PadMode::kConstant, value}, {s.unary(Unary::kIdentity, s.x)});
    CHECK(s.simplified(s.conv(padded, 3, 3, 2)) == (value == 0 ? "conv " : "pad conv "));
  }
}

TEST_CASE("a value that is read twice is not fused away") {
  Spelling s;
  const NodeId norm = s.batch_norm(s.conv(s.x, 4, 3));
  const NodeId relu = s.unary(Unary::kRelu, norm);
  const NodeId last = s.unary(Unary::kRelu, s.plus(norm, s.conv(relu, 4, 1)));
  const std::vector<FusedLayer> layers = fuse(s.finish({last}));
  REQUIRE(layers.size() == 4);
  CHECK(layers[1].last == norm);
  CHECK(layers[2].head == relu);
  CHECK(layers[3].residual == norm);
  CHECK(layers[3].last == last);
}

TEST_CASE("buffers that are alive together never overlap, and others share memory") {
  CHECK(plan_arena({{8, 0, 1}, {4, 1, 2}, {8, 2, 3}}).size == 12);
  GraphMaker random(1);
  std::vector<Lifetime> buffers(60);
  for (Lifetime& buffer : buffers) {
    buffer = {random.between(1, 100), int(random.between(0, 40))};
    buffer.last = buffer.first + int(random.between(0, 6));
  }
  const ArenaLayout layout = plan_arena(buffers);
  int overlaps = 0;
  for (size_t a = 0; a < buffers.size(); ++a) {
    CHECK(layout.offsets[a] + buffers[a].size <= layout.size);
    for (size_t b = 0; b < a; ++b) {
      const bool together =
          buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
      const bool apart = layout.offsets[a] + buffers[a].size <= layout.offsets[b] ||
                         layout.offsets[b] + buffers[b].size <= layout.offsets[a];
      if (together && !apart) ++overlaps;
    }
  }
  CHECK(overlaps == 0);
}

}  // namespace refcnn::test
