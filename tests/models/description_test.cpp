#include <map>

#include "api/save.hpp"
#include "helpers.hpp"

namespace refcnn::test {
namespace {

using Values = std::vector<double>;

std::string described(const std::string& layers, const std::string& shape = "[1, 1, 2, 2]",
                      const std::string& more = "") {
  return R"({"refcnn": 1, )" + more + R"("inputs": [{"shape": )" + shape + R"(}], "layers": [)" +
         layers + "]}";
}

const Tensor kInput({1, 1, 2, 2}, Values{1, -2, 3, 4});
const std::string kConv = described(R"({"name": "conv", "op": "conv"})");

Values output_of(const Network& network) { return run(network, kInput)[0].to_vector<double>(); }

/// Opens 1x1 kernels and biases, each one number, with a description.
Network with_weights(const std::string& description, const std::map<std::string, double>& weights,
                     const std::string& weights_key = "") {
  Checkpoint checkpoint;
  for (const auto& [key, value] : weights) {
    checkpoint.add(key,
                   Tensor(key.ends_with("weight") ? Shape{1, 1, 1, 1} : Shape{1}, Values{value}));
  }
  const TemporaryFolder folder;
  save_checkpoint(folder / "net.npz", checkpoint);
  return open_network(own_bytes(read_file(folder / "net.npz")),
                      {.graph = folder.write("net.json", description), .weights_key = weights_key});
}

TEST_CASE("a description takes PyTorch's spellings") {
  const std::pair<std::string, Values> cases[] = {
      {R"("op": "hardtanh", "max_val": 3, "inplace": true)", {1, -1, 3, 3}},
      {R"("op": "dropout", "p": 0.5)", {1, -2, 3, 4}},
      {R"("op": "leaky_relu", "negative_slope": 0.25)", {1, -0.5, 3, 4}},
      {R"("op": "clamp", "min": "-inf", "max": 2)", {1, -2, 2, 2}},
      {R"("op": "upsample", "size": [1, 3], "mode": "bilinear", "align_corners": true)",
       {1, -0.5, -2}},
      {R"("op": "max_pool", "kernel_size": 2, "stride": 1, "padding": "same")", {4, 4, 4, 4}},
      {R"("op": "pixel_unshuffle", "downscale_factor": 2}, {"name": "b", "op": "channel_shuffle", "groups": 2)",
       {1, 3, -2, 4}},
      {R"("op": "reshape", "shape": [{"axis": 2, "times": 2}, -1]}, {"name": "b", "op": "sum", "dim": 0)",
       {6}},
      {R"("op": "constant", "value": [10, 20]}, {"name": "b", "op": "add", "inputs": ["input", "a"])",
       {11, 18, 13, 24}},
      {R"("op": "instance_norm", "eps": 3.75)", {-0.5 / 3, -3.5 / 3, 0.5, 2.5 / 3}},
  };
  for (const auto& entry : cases) {
    CAPTURE(entry.first);
    const Values got =
        output_of(open_network(own_bytes(described(R"({"name": "a", )" + entry.first + "}"))));
    CHECK(relative_error(Tensor({std::ssize(got)}, got),
                         Tensor({std::ssize(entry.second)}, entry.second)) < 1e-15);
  }
}

TEST_CASE("a faulty description is refused by its cause") {
  const std::pair<std::string, const char*> cases[] = {
      {described(R"({"name": "a", "op": "conv", "strides": 2})"), "did you mean 'stride'?"},
      {described(R"({"name": "a", "op": "rellu"})"), "did you mean 'relu'?"},
      {described(R"({"name": "a", "op": "relu", "op": "tanh"})"), "'op' appears twice"},
      {described(R"({"name": "a", "op": "add", "inputs": ["inptu", "input"]})"), "'input'?"},
      {described(R"({"name": "a", "op": "softmax", "dim": 1.5})"),
       "'dim': expected a whole number"},
      {described(R"({"name": "input", "op": "relu"})"), "two layers are named"},
      {described(R"({"name": "a", "op": "relu"},)"), "line 1"},
      {described("", "[1, -1]"), "write null"},
      {described("", "[1, null]"), "ModelOptions::input_shapes"},
      {described("", "[1]", R"("weights": "../net.pth", )"), "outside the model's own folder"},
      {described("", std::string(1000, '[')), "nests deeper"},
      {kConv, "'conv.weight' is missing"},
      {R"({"refcnn": 2})", "version 2"},
      {"// A comment\n" + kConv, "invalid JSON"},
      {R"({"layers": []})", "not a model description"},
  };
  for (const auto& entry : cases)
    CHECK_ERROR(build_graph(open_network(own_bytes(entry.first))), entry.second);
}

TEST_CASE("a byte order mark and CRLF change nothing") {
  const std::string text =
      "\xef\xbb\xbf\r\n" + described("\r\n{\"name\": \"a\", \"op\": \"relu\"}\r\n");
  CHECK(output_of(open_network(own_bytes(text))) == Values{1, 0, 3, 4});
}

TEST_CASE("only free axes and the batch take other sizes") {
  const Network network =
      open_network(own_bytes(described(R"({"name": "a", "op": "relu"})", "[1, 3, null]")));
  CHECK(build_graph(network, {{5, 3, 7}}).nodes.back().shape == Shape{5, 3, 7});
  CHECK_ERROR(build_graph(network, {{1, 4, 7}}), "the model takes 1x3x?");
}

TEST_CASE("weights are found through wrappers") {
  const Values doubled = {2, -4, 6, 8};
  for (const std::string key : {"conv.weight", "state_dict.module.conv.weight",
                                "conv._orig_mod.weight", "net.conv.weight"}) {
    CHECK(output_of(with_weights(kConv, {{key, 2}, {"optimizer.state.0.exp_avg", 9}})) == doubled);
  }
  const std::map<std::string, double> two = {{"state_dict.conv.weight", 1}, {"ema.conv.weight", 2}};
  CHECK_ERROR(with_weights(kConv, two),
              "'ema', 'state_dict'. Choose one with ModelOptions::weights_key");
  CHECK(output_of(with_weights(kConv, two, "ema")) == doubled);
  CHECK(output_of(with_weights(kConv, {{"conv.weight", 2}, {"ema.conv.weight", 1}}, ".")) ==
        doubled);
  CHECK_ERROR(with_weights(kConv, two, "other"), "no tensors lie under 'other'");
}

TEST_CASE("a weight that is missing, left over or of the wrong shape is named") {
  CHECK_ERROR(with_weights(kConv, {{"conv1.weight", 1}}), "did you mean 'conv1.weight'?");
  CHECK_ERROR(with_weights(kConv, {{"conv.weight", 1}, {"fc.bias", 1}}),
              "no layer uses: 'fc.bias'");
  CHECK_ERROR(with_weights(kConv, {{"body.conv.weight", 1}, {"head.weight", 1}}), "'head.weight'");
  const std::string stated = described(R"({"name": "conv", "op": "conv", "kernel_size": 3})");
  CHECK_ERROR(with_weights(stated, {{"conv.weight", 1}}),
              "'conv.weight' is 1x1x1x1, expected ?x?x3x3");
}

TEST_CASE("filters stored as rows take the stated kernel size, and survive saving") {
  const TemporaryFolder folder;
  Checkpoint rows;
  rows.add("conv.weight", Tensor({1, 2}, Values{1, 10}));
  save_checkpoint(folder / "net.npz", rows);
  const auto open = [&](const std::string& kernel) {
    const std::string layer = R"({"name": "conv", "op": "conv", "kernel_size": )" + kernel + "}";
    return open_network(folder / "net.npz", {.graph = folder.write("net.json", described(layer))});
  };
  CHECK(output_of(open("[1, 2]")) == Values{-19, 43});
  CHECK(output_of(open("[2, 1]")) == Values{31, 38});
  CHECK_ERROR(open("null"), "'conv.weight' is 1x2: if each row is a filter, state kernel_size");
  CHECK_ERROR(open("2"), "'conv.weight' is 1x2, expected");
  save_network(folder / "net.safetensors", open("[2, 1]"));
  CHECK(output_of(open_network(folder / "net.safetensors")) == Values{31, 38});
}

TEST_CASE("stated sizes cut a raw file up") {
  const TemporaryFolder folder;
  ModelOptions options{.graph = folder.write("net.json", described(R"(
      {"name": "conv", "op": "conv", "out_channels": 1, "kernel_size": [1, 2]},
      {"name": "flatten", "op": "flatten"},
      {"name": "fc", "op": "linear", "out_features": 1, "bias": false})"))};
  options.load.raw = DType::kFloat64;
  CHECK(output_of(open_network(own_bytes(Values{1, 2, 10, 1, 100}), options)) == Values{2107});
  CHECK_ERROR(open_network(own_bytes(Values(6)), options), "take 5 numbers, but the file holds 6");
  CHECK_ERROR(open_network(own_bytes(Values(4)), options), "'fc.weight' of shape 1x2 needs 2");
}

TEST_CASE("labels, picture settings and a mean file survive saving") {
  const TemporaryFolder folder;
  Checkpoint mean;
  mean.add("mean", Tensor({1, 2, 2}, Values{1, 2, 3, 4}));
  save_checkpoint(folder / "mean.npy", mean);
  const auto path = folder.write("net.json", R"({"refcnn": 1, "labels": ["a \"b\"", "é"],
      "inputs": [{"shape": [1, 1, 2, 2], "image": {"crop": 2, "scale": 1, "mean_file": "mean.npy"}}],
      "layers": [{"name": "a", "op": "gelu", "approximate": "tanh"}]})");
  save_network(folder / "net.safetensors", open_network(path));
  const Network saved = open_network(own_bytes(read_file(folder / "net.safetensors")));
  CHECK(saved.labels == std::vector<std::string>{"a \"b\"", "é"});
  CHECK(saved.inputs[0].image.scale == 1.0);
  CHECK(saved.inputs[0].image.mean_image.value().to_vector<double>() == Values{1, 2, 3, 4});
  CHECK(op_name(build_graph(saved).nodes.back().op) == "gelu_tanh");
}

}  // namespace
}  // namespace refcnn::test
