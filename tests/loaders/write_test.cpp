#include <cmath>
#include <random>

#include "core/bytes.hpp"
#include "core/shape.hpp"
#include "refcnn/checkpoint.hpp"
#include "refcnn/eigen.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

/// Random bits of random types and shapes, under awkward names.
Checkpoint random_checkpoint(unsigned seed) {
  std::mt19937 random(seed);
  Checkpoint checkpoint;
  for (const char* name : {"a.b", "a_b", "größe", "\"q\"\\/\n*/", "0"}) {
    const auto dtype = static_cast<DType>(random() % (static_cast<int>(DType::kBool) + 1));
    Shape shape(random() % 4);
    for (int64_t& size : shape) size = random() % 4;
    std::vector<std::uint8_t> bytes(element_count(shape) * dtype_size(dtype));
    for (auto& byte : bytes) byte = random() % (dtype == DType::kBool ? 2 : 256);
    checkpoint.add(name, {dtype, shape, own_bytes(bytes)});
  }
  return checkpoint;
}

void check_same(const Tensor& actual, const Tensor& expected) {
  REQUIRE(actual.shape() == expected.shape());
  if (actual.dtype() == expected.dtype() && actual.dtype() != DType::kFloat64) {
    CHECK(as_text(actual.bytes()) == as_text(expected.bytes()));
    return;
  }
  const std::vector<double> values = actual.to_vector<double>();
  size_t i = 0;
  for (const double wanted : expected.to_vector<double>()) {
    const double value = values[i++];
    CHECK((std::isnan(wanted) ? std::isnan(value)
                              : value == wanted && std::signbit(value) == std::signbit(wanted)));
  }
}

TEST_CASE("every writer's file reads back exactly") {
  const test::TemporaryFolder folder;
  const auto path = folder / "out";
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Checkpoint saved = random_checkpoint(seed);
    for (const std::string format : {"npz", "safetensors", "pytorch", "tensor-map", "text"}) {
      INFO(format, " with seed ", seed);
      save_checkpoint(path, saved, {format});
      const Checkpoint loaded =
          load_checkpoint(path, {.format = format == "tensor-map" ? format : ""});
      CHECK(loaded.size() == saved.size());
      for (const NamedTensor& entry : saved) {
        check_same(loaded.at(entry.name), entry.tensor);
        if (format != "npz" && format != "text")
          CHECK(loaded.at(entry.name).dtype() == entry.tensor.dtype());
      }
    }
    const Tensor& tensor = saved.begin()->tensor;
    Checkpoint bare;
    bare.add("tensor", tensor);
    for (const char* format : {"npy", "text"}) {
      save_checkpoint(path, bare, {format});
      check_same(load_checkpoint(path).at("tensor"), tensor);
    }
    if (tensor.size() == 0) continue;
    save_checkpoint(path, bare, {"raw"});
    check_same(load_checkpoint(path, {tensor.dtype(), {{"t", tensor.shape()}}}).at("t"), tensor);
  }
}

TEST_CASE("a C header holds the values and the shapes under distinct names") {
  const test::TemporaryFolder folder;
  for (unsigned seed = 0; seed < 5; ++seed) {
    Checkpoint saved;
    saved.add("a.b", test::random_tensor({2, 5}, seed));
    saved.add("a*/b", test::random_tensor({3}, seed).cast(DType::kFloat64));
    save_checkpoint(folder / "net.h", saved);
    const Checkpoint loaded = load_checkpoint(folder / "net.h");
    check_same(loaded.at("net_a_b").reshaped(loaded.at("net_a_b_shape").to_vector<int64_t>()),
               saved.at("a.b"));
    check_same(loaded.at("net_a_b_2"), saved.at("a*/b"));
  }
}

TEST_CASE("a map of layers comes back whatever its keys hold") {
  const Tensor one({1}, std::vector{1.0});
  const Tensor two({1}, std::vector{2.0});
  const Layers saved = {{"a", {{"b.c", one}, {"b%2Ec", two}, {"", one}}},
                        {"a.b", {{"c", two}}},
                        {"", {{"x.y", one}, {"", two}}},
                        {"none", {}}};
  const test::TemporaryFolder folder;
  for (const char* name : {"m.safetensors", "m.npz", "m.pth", "m.txt"}) {
    save_layers(folder / name, saved);
    const Layers loaded = load_layers(folder / name);
    CHECK(loaded.size() == saved.size());
    for (const auto& [layer, tensors] : saved) {
      CHECK(loaded.at(layer).size() == tensors.size());
      for (const auto& [key, tensor] : tensors) check_same(loaded.at(layer).at(key), tensor);
    }
  }
}

TEST_CASE("a failed write leaves the earlier file, and nothing else") {
  const test::TemporaryFolder folder;
  const auto path = folder.write("kept.npz", "earlier");
  Checkpoint checkpoint;
  checkpoint.add("good", test::random_tensor({9}, 1));
  checkpoint.add("bad", {DType::kFloat32, {1}, []() -> Bytes { throw Error("damaged"); }});
  CHECK_ERROR(save_checkpoint(path, checkpoint), "damaged");
  CHECK_ERROR(save_checkpoint(folder / "a.xyz", checkpoint), "choose from .npy");
  CHECK(test::read_file(path) == "earlier");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("kernels take other orders, and Eigen sees them row-major") {
  Checkpoint checkpoint;
  checkpoint.add("w", test::random_tensor({2, 3, 4, 5}, 1));
  const auto oihw = eigen_map<float, 4>(checkpoint.at("w"));
  CHECK(oihw(0, 0, 1, 2) == checkpoint.at("w").values<float>()[7]);
  const auto hwio = to_eigen<double, 4>(with_kernel_order(checkpoint, KernelOrder::kHwio).at("w"));
  const auto ohwi = to_eigen<float, 4>(with_kernel_order(checkpoint, KernelOrder::kOhwi).at("w"));
  CHECK(hwio(3, 1, 2, 0) == oihw(0, 2, 3, 1));
  CHECK(ohwi(0, 3, 1, 2) == oihw(0, 2, 3, 1));
  check_same(from_eigen(oihw), checkpoint.at("w"));
  CHECK(from_eigen(hwio).shape() == Shape{4, 5, 3, 2});
  CHECK_ERROR((to_eigen<float, 2>(checkpoint.at("w"))), "rank 4, not 2");
}

}  // namespace
}  // namespace refcnn
