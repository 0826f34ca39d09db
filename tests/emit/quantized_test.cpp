// Quantized graphs as C, in the plain form and in the DSP form, which must both be exact.
#include <cmath>

#include "core/dtype.hpp"
#include "emit/compile.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/graphs.hpp"

namespace refcnn::test {
namespace {

/// Networks as they run on microcontrollers: only the last map is an output, so layers run in place
/// and in bands. The scales keep values spread over the type's range.
class TinyNetworkMaker {
 public:
  explicit TinyNetworkMaker(unsigned seed)
      : maker_(seed),
        dtype_(seed % 4 == 3 ? DType::kUInt8 : DType::kInt8),
        rounding_(seed % 3 == 0 ? static_cast<Rescaling>(seed % 5) : Rescaling::kDouble) {}

  NodeId input(const Shape& shape) { return maker_.add(Input{shape, output().element()}); }
  Graph finish(NodeId x) { return maker_.finish({x}); }

  NodeId conv(NodeId x, int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
              int64_t dilation = 1) {
    const Shape shape = {outputs, maker_.shape(x)[1] / groups, kernel, kernel};
    const double spread = std::sqrt(double(element_count(shape, 1, 4)));
    const int64_t middle = dtype_ == DType::kUInt8 ? maker_.between(120, 135) : 0;
    Conv op{.weight = {drawn(dtype_, shape, middle, 120)},
            .bias = {drawn(DType::kInt32, {outputs}, 0, 3000)},
            .stride = {stride},
            .padding = {kernel / 2 * dilation},
            .dilation = {dilation},
            .groups = groups,
            .requantize = output()};
    std::vector<float> scales(dtype_ == DType::kUInt8 ? 1 : outputs);
    for (float& scale : scales)
      scale = float(maker_.one_of({100, 128, 170})) / float(16384 * std::ceil(spread));
    if (scales.size() > 1 && maker_.chance(30)) scales[1] = 1e-9F;  // A dead channel.
    op.quantized = {{Tensor({std::ssize(scales)}, scales)},
                    {integer_tensor(dtype_, {1}, Shape{middle})}};
    return maker_.add(op, {x});
  }

  Graph any() {
    const Shape shape = {1, maker_.one_of({1, 3, 4}), maker_.between(9, 24), maker_.between(9, 24)};
    NodeId x = maker_.chance(25)
                   ? maker_.add(Cast{.requantize = output(1.0F / 64)}, {maker_.input(shape)})
                   : input(shape);
    x = conv(x, maker_.one_of({6, 8, 20}), 3);
    for (int block = 0; block < 4; ++block) x = any_block(x);
    return finish(conv(x, 3, 1));
  }

 private:
  Tensor drawn(DType dtype, const Shape& shape, int64_t middle, int64_t reach) {
    Shape values(element_count(shape));
    for (int64_t& value : values) value = middle + maker_.between(-reach, reach);
    return integer_tensor(dtype, shape, values);
  }

  Requantization output(float scale = 1.0F / 16) {
    const auto least = std::int32_t(integer_range(dtype_).first);
    if (maker_.chance(30)) return {dtype_, {scale, least}, rounding_};
    Requantization to{dtype_, {scale, least + std::int32_t(maker_.between(100, 150))}, rounding_};
    if (maker_.chance(20)) to.min = to.quantization.zero_point;
    return to;
  }

  NodeId any_block(NodeId x) {
    const int64_t channels = maker_.shape(x)[1], stride = maker_.one_of({1, 1, 2});
    const auto add = [&](NodeId a, NodeId b) {
      return maker_.add(Binary{Binary::kAdd, output()}, {a, b});
    };
    switch (maker_.between(0, 6)) {
      case 0: return add(x, conv(conv(x, 8, 3, 1, 1, maker_.between(1, 2)), channels, 3));
      case 1: {
        const NodeId branch = conv(conv(x, 8, 3, stride), 12, 3);
        return add(branch, conv(x, 12, 1, stride));
      }
      case 2:
        return maker_.add(Pool{.kind = maker_.chance(60) ? Pool::kMax : Pool::kAverage,
                               .kernel_size = {maker_.between(2, 3)},
                               .stride = {stride},
                               .padding = {1},
                               .count_include_pad = false},
                          {x});
      case 3: {
        const NodeId gate = conv(maker_.add(AdaptivePool{.output_size = {1}}, {x}), channels, 1);
        return maker_.add(Binary{Binary::kMul, output(0.25)}, {x, gate});
      }
      case 4: {
        const Pad pad{
            {1, 0}, {1, 2}, PadMode::kConstant, double(maker_.element(x).quantization->zero_point)};
        return conv(maker_.add(pad, {x}), maker_.one_of({5, 16}), 3, stride);
      }
      default: {
        const int64_t wide = maker_.one_of({10, 24, 70});
        const NodeId filtered = conv(conv(x, wide, 1), wide, maker_.one_of({3, 3, 5}), stride, wide,
                                     maker_.one_of({1, 1, 2}));
        return conv(filtered, 8, 1);
      }
    }
  }

  GraphMaker maker_;
  DType dtype_;
  Rescaling rounding_;
};

/// Under the sanitizers, the emitted code runs under them too.
void check_both_forms(const Graph& graph) {
  const TemporaryFolder folder;
  write(folder, graph, {});
  const std::string compile =
      kCompile + (kSanitized ? "-fsanitize=address,undefined -fno-sanitize-recover=all " : "");
  const std::string as_dsp =
      "-D__ARM_FEATURE_SIMD32 -I" + for_shell(source_path("tests/emit/acle")) + " ";
  const std::string rest = "net.c test_net.o -lm -o test && ./test";
  CHECK(output_of(folder, compile + "-c test_net.c && " + compile + rest + " && " + compile +
                              as_dsp + rest) == "net: passed\nnet: passed\n");
}

}  // namespace

TEST_CASE("random quantized graphs are exact in the plain and the DSP form") {
  for (unsigned seed = 0; seed < seeds(25); ++seed) {
    Graph graph = random_quantized_graph(seed);
    // Layers that are not outputs may be written over.
    if (seed % 3 == 0) graph.outputs.erase(graph.outputs.begin(), graph.outputs.end() - 2);
    INFO("seed ", seed, ": ", describe(graph));
    check_both_forms(graph);
  }
}

TEST_CASE("quantized networks are exact in place and in bands") {
  for (unsigned seed = 0; seed < seeds(12); ++seed) {
    const Graph graph = TinyNetworkMaker(seed).any();
    INFO("seed ", seed, ": ", describe(graph));
    check_both_forms(graph);
  }
}

TEST_CASE("a signal that is one column of a map is exact") {
  TinyNetworkMaker maker(2);
  NodeId x = maker.conv(maker.input({2, 4, 21, 1}), 8, 1, 2);
  check_both_forms(maker.finish(maker.conv(maker.conv(x, 8, 1, 2, 8), 3, 3)));
}

TEST_CASE("narrow maps are written over their inputs") {
  TinyNetworkMaker maker(1);
  NodeId x = maker.conv(maker.input({1, 1, 25, 5}), 64, 3);
  for (int i = 0; i < 3; ++i) x = maker.conv(maker.conv(x, 64, 3, 1, 64), 64, 1);
  CHECK(emit_c(maker.finish(maker.conv(x, 2, 1))).workspace_bytes < 25 * 5 * 64 * 4 / 3);
}

TEST_CASE("a band rearranges a planar picture a few rows at a time") {
  for (const auto& [kernel, stride, dilation] : {std::array{3, 2, 1}, {1, 3, 1}, {3, 1, 2}}) {
    TinyNetworkMaker maker(1);
    const NodeId wide = maker.conv(maker.input({1, 3, 95, 48}), 16, kernel, stride, 1, dilation);
    const Graph graph = maker.finish(maker.conv(wide, 1, 3, 2, 1));
    CHECK(emit_c(graph).workspace_bytes < 3 * 95 * 48 * 2 / 3);
    check_both_forms(graph);
  }
}

TEST_CASE("flash counts each layer's sizes, and tables as a 32-bit processor stores them") {
  TinyNetworkMaker maker(1);
  const int64_t weights = 2 * 4, biases = (2 + 3) * 4, sizes = 39 * 4;
  CHECK(emit_c(maker.finish(maker.conv(maker.input({1, 4, 1, 1}), 2, 1))).constant_bytes >
        weights + biases + sizes);

  GraphMaker padder(1);
  const NodeId x = padder.add(Input{{1, 1, 98}, Requantization{DType::kInt8, {1, 0}}.element()});
  const Graph padded = padder.finish({padder.add(Pad{{1}, {1}, PadMode::kReflect}, {x})});
  CHECK(emit_c(padded).constant_bytes == 100 * 4);
}

TEST_CASE("a wide map never exists whole, but is traced whole, with no floating point") {
  TinyNetworkMaker maker(1);
  const NodeId wide = maker.conv(maker.input({1, 1, 24, 24}), 32, 3);
  const Graph graph = maker.finish(maker.conv(maker.conv(wide, 32, 3, 2, 32), 2, 1));
  const TemporaryFolder folder;
  const EmittedC emitted = write(folder, graph, {});
  CHECK(emitted.workspace_bytes < 24 * 24 * 32 / 4);
  CHECK(emitted.peak_layer.starts_with("conv to "));
  CHECK(contains(emitted.files[0].text, "#define NET_INPUT_SCALE 0.0625f"));
  for (const char* word : {"float", "double ", "math.h"})
    CHECK_FALSE(contains(emitted.files[1].text, word));

  REQUIRE(output_of(folder, "mkdir trace && " + kCompile +
                                "-DNET_TRACE net.c test_net.c && ./a.out") == "net: passed\n");
  const auto traced = [&](const std::string& name) {
    return load_checkpoint(folder / ("trace/" + name + ".npy")).begin()->tensor;
  };
  Graph start = graph;
  start.outputs = {{"conv", wide}};
  const Tensor input = traced("input").reshaped({1, 1, 24, 24});
  CHECK(traced("conv").dtype() == DType::kInt8);
  CHECK(traced("conv").to_vector<int>() == run_reference(start, {input})[0].to_vector<int>());
}

}  // namespace refcnn::test
