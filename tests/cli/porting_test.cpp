// What someone who ports a model by hand asks of `convert` and `run`.
#include "cli/command.hpp"
#include "core/dtype.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn::test {
namespace {

/// A convolution of three sensor channels, a grouped transposed one, and three batch norms.
class SensorShell : public Shell {
 public:
  SensorShell() {
    Checkpoint weights;
    weights.add("conv.weight", random_tensor({4, 3, 5}, 1));
    weights.add("up.weight", random_tensor({4, 3, 2}, 2));
    weights.add("up.bias", random_tensor({6}, 3));
    unsigned seed = 4;
    for (const std::string norm : {"bn1", "bn2", "bn3"}) {
      for (const char* field : {".weight", ".bias", ".running_mean", ".running_var"})
        weights.add(norm + field, random_tensor({norm == "bn1" ? 4 : 6}, seed++, 0.5, 1.5));
    }
    save_checkpoint(*this / "net.npz", weights);
    write("net.json",
          R"({"refcnn": 1, "weights": "net.npz", "inputs": [{"name": "x", "shape": [1, 3, 8]}],
      "layers": [{"name": "conv", "op": "conv"}, {"name": "bn1", "op": "batch_norm"},
        {"name": "up", "op": "conv_transpose", "groups": 2}, {"name": "bn2", "op": "batch_norm"},
        {"name": "relu", "op": "relu"}, {"name": "bn3", "op": "batch_norm"}]})");
    save("x.npy", x);
  }

  void save(const std::string& name, const Tensor& tensor) const {
    Checkpoint file;
    file.add("x", tensor);
    save_checkpoint(*this / name, file);
  }

  Tensor output(const std::string& arguments) const {
    const Finished done = refcnn("run " + arguments + " -o y.npy");
    REQUIRE_MESSAGE(done.status == 0, done.err);
    return load_checkpoint(*this / "y.npy").begin()->tensor;
  }

  const Tensor x = random_tensor({1, 3, 8}, 0);
};

}  // namespace

TEST_CASE("folding keeps a model's outputs and its layers' keys") {
  const SensorShell shell;
  CHECK(contains(shell.refcnn("convert net.json folded.safetensors --fold").err, "alone: bn3"));
  CHECK(relative_error(shell.output("folded.safetensors x.npy"), shell.output("net.json x.npy")) <
        1e-5);
  const Checkpoint folded = load_checkpoint(shell / "folded.safetensors");
  CHECK(folded.size() == 8);
  CHECK(folded.at("conv.bias").shape() == Shape{4});

  shell.refcnn("convert net.json w.npz --fold --kernel-order ohwi");
  const Tensor kernel = load_checkpoint(shell / "w.npz").at("conv.weight");
  CHECK(kernel.shape() == Shape{4, 5, 3});
  CHECK(kernel.to_vector<float>()[1] == folded.at("conv.weight").to_vector<float>()[5]);
  shell.refcnn("convert net.json w.npz --kernel-order hwio");
  CHECK(load_checkpoint(shell / "w.npz").at("conv.weight").shape() == Shape{5, 3, 4});
  CHECK(contains(shell.refcnn("convert net.npz w.npz --fold").err, "without the layers"));
}

TEST_CASE("a quantized model's header is all that an exact port needs") {
  const SensorShell shell;
  REQUIRE(shell.refcnn("quantize net.json x.npy -o q.safetensors --integer-io").status == 0);
  REQUIRE(shell.refcnn("convert q.safetensors q.h --kernel-order ohwi --dtype float32").status ==
          0);
  shell.save("q.bin", integer_tensor(DType::kInt8, {24}, Shape(24, 9)));
  REQUIRE(shell.refcnn("run q.safetensors q.bin --backend reference --trace layers.npz").status ==
          0);
  shell.write("port.c", R"(#include <stdio.h>
    #include "q.h"
    int main(void) {
      for (int o = 0; o < Q_CONV_BIAS_SIZE; ++o) {
        int64_t sum = q_conv_bias[o];
        for (int k = 0; k < 15; ++k) sum += (9 - q_bn1_input_zero_point[0]) * q_conv_weight[o * 15 + k];
        const int64_t high = (sum * q_bn1_multiplier[o] + (1 << 30)) >> 31;
        const int bits = -q_bn1_shift[o];
        const int64_t y = ((high + (1 << (bits - 1)) - (high < 0)) >> bits) + q_bn1_output_zero_point[0];
        printf("%d ", (int)(y < q_bn1_output_min[0] ? q_bn1_output_min[0] : y > 127 ? 127 : y));
      }
      return sizeof q_conv_weight != Q_CONV_WEIGHT_SIZE;
    })");
  const std::vector<int> layer = load_checkpoint(shell / "layers.npz").at("bn1").to_vector<int>();
  std::string wanted;
  for (size_t o = 0; o < 4; ++o) wanted += std::to_string(layer[o * 4]) + " ";
  const Finished port = shell.script("cc -std=c99 port.c && ./a.out");
  CHECK_MESSAGE(port.status == 0, port.err);
  CHECK(port.out == wanted);
}

TEST_CASE("inputs may be bare numbers, tables in either direction, or a folder of them") {
  const SensorShell shell;
  const Tensor wanted = shell.output("net.json x.npy");
  const std::vector<double> x = shell.x.to_vector<double>();
  std::string table = "ax,ay,az\r\n";
  for (size_t t = 0; t < 8; ++t)
    table += std::to_string(x[t]) + "," + std::to_string(x[8 + t]) + "," +
             std::to_string(x[16 + t]) + "\r\n";
  shell.write("x.csv", table);
  shell.save("x.bin", shell.x);
  shell.save("doubles.bin", shell.x.cast(DType::kFloat64));
  shell.script("mkdir windows && cp x.bin windows && touch windows/notes.md && cp x.bin x.dat");
  for (const std::string input : {"x.csv", "x.bin", "doubles.bin", "windows"})
    CHECK(relative_error(shell.output("net.json " + input), wanted) < 1e-4);
  CHECK(contains(shell.refcnn("run net.json x.csv").err, "8x3 was transposed"));

  shell.save("short.bin", random_tensor({23}, 1));
  CHECK(contains(shell.refcnn("run net.json short.bin").err, "92 bytes, but the input is 1x3x8"));
  const std::string advice = shell.refcnn("run net.json x.dat").err;
  CHECK(contains(advice, "must be named *.bin"));
  CHECK_FALSE(contains(advice, "--raw"));
}

TEST_CASE("whole numbers in text are a quantized input's stored values, unless real ones fit too") {
  const SensorShell shell;
  REQUIRE(shell.refcnn("quantize net.json x.npy -o q.safetensors --integer-io").status == 0);
  const auto write_all = [&](const std::string& number) {
    std::string text;
    for (int i = 0; i < 24; ++i) text += number + "\n";
    shell.write("x.txt", text);
  };
  shell.save("q.bin", integer_tensor(DType::kInt8, {24}, Shape(24, 90)));
  write_all("90");
  CHECK(shell.output("q.safetensors x.txt").to_vector<double>() ==
        shell.output("q.safetensors q.bin").to_vector<double>());
  write_all("0");
  CHECK(contains(shell.refcnn("run q.safetensors x.txt").err, "or real ones"));
  write_all("0.0");
  CHECK(shell.refcnn("run q.safetensors x.txt").status == 0);
}

}  // namespace refcnn::test
