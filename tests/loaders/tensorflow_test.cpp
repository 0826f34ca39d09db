// HDF5, Keras and TensorFlow Lite files as checkpoints.
#include "core/bytes.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {

TEST_CASE("HDF5 datasets become tensors, and attributes metadata") {
  const Checkpoint file = load_checkpoint(test::fixture("keras/arrays.h5"));
  CHECK(file.size() == 25);
  CHECK(file.at("big_endian").shape() == Shape{2, 3});
  CHECK(file.at("big_endian").to_vector<double>() == std::vector<double>{0, 1, 2, 3, 4, 5});
  CHECK(file.at("group.half").dtype() == DType::kFloat16);
  CHECK(file.at("group.half").to_vector<double>() == std::vector{0.5, -2.0});
  CHECK(file.at("group.scalar").shape().empty());
  CHECK(file.at("group.mask").dtype() == DType::kBool);
  CHECK(file.at("group.empty").shape() == Shape{0, 3});
  CHECK(file.at("many.19").to_vector<double>() == std::vector{19.0});
  CHECK(file.metadata == std::map<std::string, std::string>{{"title", "some text"},
                                                            {"group.sizes", "[30, 60]"},
                                                            {"group.fixed", "abc"}});
}

TEST_CASE("Keras's weights are listed with or without their model") {
  const Checkpoint alone = load_checkpoint(test::fixture("keras/signal.weights.h5"));
  const Checkpoint archive = load_checkpoint(test::fixture("keras/signal-3.keras"));
  const Checkpoint named = load_checkpoint(test::fixture("keras/signal-2.h5"));
  CHECK(alone.size() == archive.size());
  CHECK(named.begin()->name == "model_weights.conv1d.conv1d.kernel:0");
  for (const Checkpoint* other : {&alone, &archive}) {
    CHECK(test::relative_error(other->at("layers.conv1d.vars.0"), named.begin()->tensor) == 0);
  }
}

TEST_CASE("a quantized TensorFlow Lite constant comes with its scales and zero points") {
  const Checkpoint file = load_checkpoint(test::fixture("tflite/classifier-dynamic.tflite"));
  int kernels = 0;
  for (const auto& [name, tensor] : file) {
    if (tensor.shape() != Shape{32, 3, 3, 4}) continue;
    ++kernels;
    CHECK(tensor.dtype() == DType::kInt8);
    CHECK(file.at(name + ".scale").shape() == Shape{32});
    CHECK(file.at(name + ".zero_point").to_vector<double>() == std::vector<double>(32));
  }
  CHECK(kernels == 1);
}

TEST_CASE("damaged HDF5 and TensorFlow Lite files are refused by cause") {
  for (const char* name : {"keras/arrays.h5", "tflite/classifier-dynamic.tflite"}) {
    const std::string content = test::read_file(test::fixture(name));
    for (size_t size = 16; size < content.size() - 8; size += 97) {
      CHECK_ERROR(load_checkpoint(own_bytes(content.substr(0, size))), "truncated");
    }
  }
  std::string content = test::read_file(test::fixture("keras/arrays.h5"));
  CHECK_ERROR(load_checkpoint(own_bytes(content), {.limits = {.max_nesting = 1}}), "max_nesting");
  CHECK_ERROR(load_checkpoint(own_bytes(content), {.limits = {.max_keys = 9}}), "max_keys");
  CHECK_ERROR(load_checkpoint(test::fixture("keras/compressed.h5")), "compressed or filtered");

  // The root's first link is made to lead back to the root.
  constexpr size_t kRootAddress = 64, kFirstLink = 16;
  content.replace(content.find("SNOD") + kFirstLink, 8, content.substr(kRootAddress, 8));
  CHECK_ERROR(load_checkpoint(own_bytes(content)), "reached again");
  content[8] = 3;
  CHECK_ERROR(load_checkpoint(own_bytes(content)), "superblock version 3");
}

}  // namespace refcnn
