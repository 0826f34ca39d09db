#include "helpers.hpp"

namespace refcnn {
namespace {

using Floats = std::vector<float>;

/// One linear layer, "fc".
std::string linear_description(int64_t inputs, const std::string& weights_file) {
  return R"({"refcnn": 1, "inputs": [{"shape": [1, )" + std::to_string(inputs) +
         R"(]}], "layers": [{"name": "fc", "op": "linear", "bias": false}], "weights": ")" +
         weights_file + "\"}";
}

Network open_linear(const std::vector<NamedTensor>& tensors) {
  const test::TemporaryFolder folder;
  Checkpoint checkpoint;
  for (const NamedTensor& entry : tensors) checkpoint.add(entry.name, entry.tensor);
  save_checkpoint(folder / "w.npz", checkpoint);
  return open_network(folder.write("net.json", linear_description(2, "w.npz")));
}

TEST_CASE("a weight that is stored in parts is put together") {
  const Tensor matrix({2, 2}, Floats{3, 4, 0, 2}), mask({2, 2}, Floats{0, 1, 1, 1});
  const Tensor g({2, 1}, Floats{10, 1}), u({2}, Floats{1, 0}), v({2}, Floats{0, 1});
  const auto row_sums = [](const std::vector<NamedTensor>& tensors) {
    return test::run(open_linear(tensors), Tensor({1, 2}, Floats{1, 1}))[0].to_vector<float>();
  };
  const std::string in = "fc.parametrizations.weight.";
  CHECK(row_sums({{"fc.weight_orig", matrix}, {"fc.weight_mask", mask}}) == Floats{4, 2});
  CHECK(row_sums({{"fc.weight_g", g}, {"fc.weight_v", matrix}}) == Floats{14, 1});
  CHECK(row_sums({{in + "original0", g}, {in + "original1", matrix}}) == Floats{14, 1});
  CHECK(row_sums({{"fc.weight_g", g}, {"fc.weight_v_orig", matrix}, {"fc.weight_v_mask", mask}}) ==
        Floats{10, 1});
  CHECK(row_sums({{"fc.weight_orig", matrix}, {"fc.weight_u", u}, {"fc.weight_v", v}}) ==
        Floats{1.75, 0.5});
  CHECK(row_sums({{in + "original", matrix}, {in + "0._u", u}, {in + "0._v", v}}) ==
        Floats{1.75, 0.5});
  CHECK_ERROR(row_sums({{in + "original", matrix}}), "'fc.weight' is missing");
}

TEST_CASE("a second set of weights is named, whatever its keys") {
  const Tensor matrix({2, 2}, Floats(4));
  const Network network = open_linear(
      {{"model.fc.weight", matrix}, {"ema.shadow.0", matrix}, {"fc.total_ops", matrix}});
  CHECK(network.notes.back() == "Did not use what looks like another set of weights, under 'ema'.");
}

TEST_CASE("an open model does not depend on its files") {
  constexpr int64_t kInputs = 1'100'000;  // Enough for the file to be mapped.
  const Tensor ones({1, kInputs}, Floats(kInputs, 1));
  Checkpoint checkpoint;
  checkpoint.add("fc.weight", ones);
  const test::TemporaryFolder folder;
  save_checkpoint(folder / "shard.safetensors", checkpoint);
  folder.write("index.json", R"({"weight_map": {"fc.weight": "shard.safetensors"}})");
  const Network network =
      open_network(folder.write("net.json", linear_description(kInputs, "index.json")));
  folder.write("shard.safetensors", "");
  CHECK(test::run(network, ones)[0].to_vector<float>() == Floats{kInputs});
}

}  // namespace
}  // namespace refcnn
