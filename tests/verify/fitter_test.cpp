// Mistakes that are on no list, fixed-point ports, and traces under other names.
#include <algorithm>
#include <cmath>

#include "image/orientation.hpp"
#include "image/prepare.hpp"
#include "port.hpp"

namespace refcnn::test {
namespace {

/// Changes a layer's values, given its first input, before the later layers read them.
using Fault = std::function<void(const Node&, const Array&, Array&)>;

/// The search through the catalogue gets no work, so that these tests are quick.
Report verified_port(const Fault& fault, const Store& store = kAll, bool renames = false,
                     std::optional<PrintedDigits> digits = {}) {
  const Graph model = network();
  const Tensor input = random_inputs(model, 1)[0];
  std::vector<Array> values;
  Checkpoint trace;
  for (const Node& node : model.nodes) {
    std::vector<const Array*> operands;
    for (const NodeId id : node.inputs) operands.push_back(&values[id]);
    Array y = operands.empty() ? Array(input) : evaluate(node.op, operands, node.shape);
    fault(node, operands.empty() ? Array(input) : *operands[0], y);
    if (const auto kept = store(node.name, y)) {
      const Tensor stored = kept->dtype() == DType::kFloat64 ? kept->cast(DType::kFloat32) : *kept;
      trace.add(renames ? "buf" + std::to_string(trace.size()) : node.name,
                digits ? stored.with_printed_digits(*digits) : stored);
    }
    values.push_back(std::move(y));
  }
  return verify::verify_layers(model, {{0, {input}}}, trace, {run_fast, 0});
}

Fault at(const std::string& layer, const Fault& fault) {
  return [=](const Node& node, const Array& x, Array& y) {
    if (node.name == layer) fault(node, x, y);
  };
}

Fault with_weights(const std::function<void(std::vector<double>&)>& change) {
  return at("conv2", [=](const Node& node, const Array& x, Array& y) {
    Conv op = std::get<Conv>(node.op);
    std::vector<double> values = op.weight.tensor.to_vector<double>();
    change(values);
    op.weight = {Tensor(op.weight.tensor.shape(), values)};
    y = evaluate(op, {&x}, y.shape);
  });
}

void check_named(const Report& report, const std::string& layer, const std::string& cause,
                 const std::string& words) {
  REQUIRE_MESSAGE(report.findings.size() == 1, report_text(report));
  const Finding& found = report.findings[0];
  CHECK_MESSAGE((found.layer == layer && found.cause == cause && contains(found.message, words)),
                found.layer, ": ", found.message, " [", found.cause, "]");
}

/// Rounds every layer to steps of 2^-bits, and then makes the mistake.
Fault in_fixed_point(
    int bits, const Fault& fault = [](const Node&, const Array&, Array&) {}) {
  return [=](const Node& node, const Array& x, Array& y) {
    fault(node, x, y);
    for (double& value : y.values) value = std::ldexp(std::floor(std::ldexp(value, bits)), -bits);
  };
}

const Fault kHalved = at("conv2", [](const Node&, const Array&, Array& y) {
  for (double& value : y.values) value /= 2;
});

}  // namespace

TEST_CASE("weights are looked up, or else fitted") {
  check_named(verified_port(with_weights([](auto& w) { std::shift_right(w.begin(), w.end(), 2); })),
              "conv2", "weights-wrong", "2 values early (8 bytes");
  check_named(verified_port(with_weights([](auto& w) {
                for (size_t i = 0; i < w.size(); ++i) w[i] *= 1 + 0.05 * std::sin(double(i));
              })),
              "conv2", "weights-wrong", "another checkpoint");
  check_named(verified_port(with_weights([](auto& w) {
                for (size_t i = 27; i < w.size(); i += 36) std::fill_n(&w[i], 9, 0);
              })),
              "conv2", "terms-missing", "3 input channels");
}

TEST_CASE("wrong sizes, sums and buffers are named with their particulars") {
  check_named(verified_port(at("pool",
                               [](const Node& node, Array x, Array& y) {
                                 x.shape = {1, 4, 12, 9};
                                 x.values.resize(element_count(x.shape));
                                 y = evaluate(node.op, {&x}, y.shape);
                               })),
              "pool", "index-arithmetic", "12 high and 9 wide");
  check_named(verified_port(at("conv1",
                               [](const Node&, const Array&, Array& y) {
                                 for (int64_t i = 1; i < y.size(); ++i) y[i] += y[i - 1];
                               })),
              "conv1", "accumulator", "only once");
  check_named(verified_port(at("add",
                               [](const Node&, const Array& x, Array& y) {
                                 for (int64_t i = 0; i < y.size(); ++i) y[i] = 2 * x[i];
                               })),
              "add", "buffer-reuse", "to itself");
  check_named(verified_port(at("input",
                               [](const Node&, const Array&, Array& y) {
                                 for (auto row = y.values.begin(); row != y.values.end(); row += 10)
                                   std::reverse(row, row + 10);
                               })),
              "input", "input-decoding", "mirrored");
}

TEST_CASE("channels, taps, windows, curves and places are measured") {
  const auto each_element = [](const std::string& layer,
                               double (*value)(const Array& x, const Array& y, int64_t i)) {
    return verified_port(at(layer, [=](const Node&, const Array& x, Array& y) {
      const Array right = y;
      for (int64_t i = 0; i < y.size(); ++i) y[i] = value(x, right, i);
    }));
  };
  check_named(each_element("conv2", [](const Array&, const Array& y,
                                       int64_t i) { return y[(i + 120) % 480]; }),
              "conv2", "index-arithmetic", "channels 1, 2, 3, 0");
  check_named(
      each_element("conv2", [](const Array&, const Array& y, int64_t i) { return y[i * 7 % 480]; }),
      "conv2", "index-arithmetic", "belongs at [0, 0, 0, 7]");
  check_named(each_element("act", [](const Array& x, const Array&,
                                     int64_t i) { return x[i] / (1 + x[i] * x[i]); }),
              "act", "activation-variant", "another function");
  check_named(each_element("input", [](const Array&, const Array& y,
                                       int64_t i) { return std::floor(y[i] * 7) / 7; }),
              "input", "input-decoding", "fewer bits");
  check_named(verified_port(at("conv2",
                               [](const Node& node, const Array& x, Array& y) {
                                 Conv op = std::get<Conv>(node.op);
                                 Array weights(op.weight.tensor);
                                 for (int64_t i = 2; i < weights.size(); i += 3) weights[i] = 0;
                                 op.weight = {to_tensor(std::move(weights))};
                                 const Array partial = evaluate(op, {&x}, y.shape);
                                 for (int64_t i = 0; i < y.size(); i += 10) y[i] = partial[i];
                               })),
              "conv2", "terms-missing", "leaves out 3 of the kernel's 9 taps");

  GraphBuilder builder;
  builder.add_output("pool", builder.add("pool", AdaptivePool{AdaptivePool::kAverage, {3}},
                                         {builder.add("input", Input{{1, 12, 7, 7}})}));
  const Graph pool = builder.finish();
  const Tensor input = random_inputs(pool, 1)[0];
  const Array x(input);
  Checkpoint trace;
  trace.add("pool", to_tensor(evaluate(Pool{Pool::kAverage, {2, 2}, {2, 2}, {0, 0, 0, 0}, {1, 1}},
                                       {&x}, {1, 12, 3, 3}))
                        .cast(DType::kFloat32));
  check_named(verify::verify_layers(pool, {{0, {input}}}, trace), "pool", "index-arithmetic",
              "0 by 0.5 and 1 by 0.5, where the model has 0 to 2 alike");
}

TEST_CASE("a printed layer that has lost a line is not blamed") {
  const Report report =
      verified_port([](const Node&, const Array&, Array&) {},
                    [](const std::string& name, Array value) {
                      if (name == "conv2")
                        value.values.erase(value.values.begin() + 40, value.values.begin() + 48);
                      value.shape = {value.size()};
                      return to_tensor(std::move(value));
                    },
                    false, PrintedDigits{9, 9});
  CHECK_MESSAGE(report.ok(), report_text(report));
  CHECK(contains(report.notes.at(0), "lost some of their values: conv2"));
}

TEST_CASE("noise has no cause") {
  check_named(verified_port(at("conv2", [](const Node&, const Array&,
                                           Array& y) { y = Array(random_tensor(y.shape, 9)); })),
              "conv2", "unknown", "");
}

TEST_CASE("a fixed-point port passes with a note of its format, unless it is wrong") {
  for (const int bits : {3, 11}) {
    const Report report = verified_port(in_fixed_point(bits));
    CHECK_MESSAGE(report.ok(), report_text(report));
    CHECK(report.format == (bits == 3 ? "8-bit fixed point" : "fixed point with 11 fraction bits"));
  }
  check_named(verified_port(in_fixed_point(11, kHalved)), "conv2", "fixed-scale",
              "right by one bit");
  // A wrong port could hide in so much rounding.
  CHECK_FALSE(verified_port(in_fixed_point(3), kOutput).ok());
}

TEST_CASE("weights that are narrower than the activations are found, and then held to") {
  const auto with_bytes = [](double gain) {
    return in_fixed_point(11, [=](const Node& node, const Array& x, Array& y) {
      const auto* conv = std::get_if<Conv>(&node.op);
      if (conv == nullptr) return;
      Conv op = *conv;
      Array weights(op.weight.tensor);
      for (double& value : weights.values) value = std::round(value * 128) / 128;
      op.weight = {to_tensor(std::move(weights))};
      y = evaluate(op, {&x}, y.shape);
      for (double& value : y.values) value *= node.name == "conv2" ? gain : 1;
    });
  };
  const Report right = verified_port(with_bytes(1));
  CHECK_MESSAGE(right.ok(), report_text(right));
  check_named(verified_port(with_bytes(1.003)), "conv2", "fixed-scale", "1.00");
}

TEST_CASE("a rounded output does not excuse the layers in floating point") {
  const Report report = verified_port([](const Node& node, const Array&, Array& y) {
    for (double& value : y.values) {
      if (node.name == "conv1") value *= 1.002;
      if (node.name == "fc") value = std::round(value * 32) / 32;
    }
  });
  REQUIRE_FALSE(report.findings.empty());
  CHECK(report.findings[0].layer == "conv1");
}

TEST_CASE("the report has the weights that give a faulty layer's values") {
  const Report report = verified_port(with_weights([](auto& w) { w[5] += 0.25; }));
  const ErrorMaps& maps = std::ranges::find(report.layers, "conv2", &LayerResult::name)->weights;
  REQUIRE(maps.actual.size() == 4 * 37);
  for (size_t i = 0; i < maps.actual.size(); ++i)
    CHECK(std::abs(maps.actual[i] - maps.expected[i] - (i == 5 ? 0.25 : 0)) < 1e-4);
  CHECK(contains(report_html(report), "Fitted"));
}

TEST_CASE("expected scores beside the port's own do not earn a pass") {
  const Graph model = network();
  const Tensor input = random_inputs(model, 1)[0];
  Checkpoint trace;
  trace.add("expected", run_reference(model, {input})[0].cast(DType::kFloat32));
  trace.add("actual", random_tensor({10}, 3));
  const Report report = verify::verify_layers(model, {{0, {input}}}, trace, {run_fast, 0});
  CHECK_FALSE(report.ok());
  CHECK(contains(report_text(report), "'actual' has its size too"));
}

TEST_CASE("a picture that is fitted to the input in another way is named") {
  Image picture{{}, 31, 17};
  for (const double value : random_tensor({31 * 17 * 3}, 5, 0, 255).to_vector<double>())
    picture.pixels.push_back(std::uint8_t(value));
  const auto input_of = [](const Image& image, const ImageSettings& settings) {
    return normalize_image(frame_image(image.view(), settings, 3), {});
  };
  const ImageSettings own{.resize = {12, 10}};
  const std::tuple<Tensor, const char*, const char*> ports[] = {
      {input_of(picture, overridden(own, {.interpolation = Interpolation::kArea,
                                          .resizer = Resizer::kOpenCv})),
       "resize-convention", "INTER_AREA"},
      {input_of(picture, overridden(own, {.letterbox = true})), "resize-convention", "letterboxed"},
      {input_of(picture, {.resize = {10, 12}}).reshaped({1, 3, 12, 10}), "resize-convention",
       "swapped"},
      {input_of(upright(picture, 6), own), "input-decoding", "turned clockwise"}};
  for (const auto& [fed, cause, words] : ports) {
    Checkpoint trace;
    trace.add("input", fed.cast(DType::kFloat32));
    check_named(
        verify::verify_layers(network(), {{0, {input_of(picture, own), own, picture}}}, trace),
        "input", cause, words);
  }
}

TEST_CASE("the steps of stored integers are inferred") {
  const Report report = verified_port(in_fixed_point(11), [](const std::string&, Array value) {
    for (double& number : value.values) number = std::ldexp(number, 11);
    return to_tensor(std::move(value)).cast(DType::kInt16);
  });
  CHECK(report.ok());
  REQUIRE(report.matches.size() == 10);
  for (const Match& match : report.matches) CHECK(match.scale == 0x1p-11);
}

TEST_CASE("tensors under other names are matched by their values, the wrong one too") {
  const Store fused = [](const std::string& name, Array value) {
    return name == "act" || name == "conv2" || name == "pool" || name == "fc"
               ? std::optional(to_tensor(std::move(value)))
               : std::nullopt;
  };
  const Report right = verified_port([](const Node&, const Array&, Array&) {}, fused, true);
  CHECK(right.ok());
  REQUIRE(right.matches.size() == 4);
  CHECK(right.matches[0].layer == "act");
  check_named(verified_port(kHalved, fused, true), "conv2", "operation-wrong", "0.5 times");
}

}  // namespace refcnn::test
