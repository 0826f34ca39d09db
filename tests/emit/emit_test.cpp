// Emits graphs, builds them with the host's C compiler, and runs their self-tests.
#include "emit/emit.hpp"

#include <cmath>
#include <cstdlib>

#include "emit/c_text.hpp"
#include "emit/compile.hpp"
#include "support/graphs.hpp"

namespace refcnn::test {
namespace {

Graph small_network(const std::string& name = "conv") {
  GraphMaker maker(1);
  GraphBuilder builder;
  const NodeId x = builder.add("input", Input{{1, 2, 4, 4}});
  const NodeId conv = builder.add(name, Conv{maker.weight({3, 2, 3, 3})}, {x});
  builder.add_output(name, builder.add("softmax", Softmax{}, {conv}));
  return builder.finish();
}

}  // namespace

TEST_CASE("random graphs of every op give the reference's answer, in float and in double") {
  for (unsigned seed = 0; seed < seeds(70); ++seed) {
    const TemporaryFolder folder;
    const Graph graph = random_graph(seed);
    write(folder, graph, {"net", seed % 4 == 0 ? DType::kFloat32 : DType::kFloat64});
    INFO("seed ", seed, ": ", describe(graph));
    CHECK(output_of(folder, kCompile + "net.c test_net.c -lm -o test && ./test") ==
          "net: passed\n");
  }
}

TEST_CASE("integers, booleans, pools and resizes give the reference's answer") {
  for (unsigned seed = 0; seed < seeds(48); ++seed) {
    const TemporaryFolder folder;
    const Graph graph = seed % 6 == 0 ? random_resamplings(seed / 6) : random_typed_graph(seed);
    write(folder, graph, {"net"});
    INFO("seed ", seed, ": ", describe(graph));
    CHECK(output_of(folder, kCompile + "net.c test_net.c -lm -o test && ./test") ==
          "net: passed\n");
  }
}

TEST_CASE("a self-test fails when the code is wrong") {
  const TemporaryFolder folder;
  write(folder, small_network(), {});
  std::string weights = read_file(folder / "net_weights.h");
  folder.write("net_weights.h", weights.insert(weights.find("{\n") + 2, "1 + "));
  CHECK(contains(output_of(folder, kCompile + "net.c test_net.c -lm -o test && ./test"), "FAILED"));
}

TEST_CASE("two models link into one program, and hostile names stay text") {
  const TemporaryFolder folder;
  write(folder, small_network("*/ #error \"\\ ?\?/\n größe"), {"one"});
  write(folder, small_network("1"), {"two", DType::kFloat64});
  CHECK(output_of(folder, kCompile + "-DONE_TRACE -DTWO_TRACE -c one.c two.c && " + kCompile +
                              "one.c two.o test_one.c -lm -o test && ./test") == "one: passed\n");
  CHECK_ERROR(emit_c(small_network(), {"my-net"}), "must be a letter");
}

TEST_CASE("only the kernels in use are emitted") {
  const std::string source = emit_c(small_network()).files[1].text;
  CHECK(contains(source, "static void softmax("));
  CHECK_FALSE(contains(source, "resample"));
}

TEST_CASE("a chain of layers reuses its workspace") {
  GraphMaker maker(1);
  NodeId x = maker.input({1, 8, 10, 10});
  for (int i = 0; i < 6; ++i)
    x = maker.activation(maker.batch_norm(maker.activation(maker.conv(x, 8, 3))));
  CHECK(emit_c(maker.finish({x})).workspace_bytes == 2 * 800 * 4);
}

TEST_CASE("constants read back exactly") {
  std::vector<float> values = random_tensor({200}, 1).to_vector<float>();
  values.insert(values.end(), {1, -0.0F, 1e-45F, 3.4028235e38F, 1e10F});
  for (const float value : values) {
    CHECK(std::strtof(emit::literal(value, DType::kFloat32).c_str(), nullptr) == value);
    CHECK(std::strtod(emit::literal(value / 3.0, DType::kFloat64).c_str(), nullptr) == value / 3.0);
  }
  CHECK(emit::literal(2, DType::kFloat32) == "2.0f");
  CHECK(emit::literal(-HUGE_VAL, DType::kFloat64) == "-INFINITY");
}

}  // namespace refcnn::test
