#include "core/bytes.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

using namespace std::string_literals;

std::filesystem::path path_of(const std::string& name) {
  return test::fixture("checkpoints/" + name);
}

void check_weight(const Tensor& weight) {
  std::vector<double> expected;
  for (int i = 0; i < 24; ++i) expected.push_back(i / 8.0 - 1);
  CHECK(weight.shape() == Shape{2, 3, 2, 2});
  CHECK(weight.to_vector<double>() == expected);
}

void check_conv(const Checkpoint& checkpoint, const std::string& prefix = "") {
  CHECK(checkpoint.size() == 2);
  check_weight(checkpoint.at(prefix + "conv.weight"));
  CHECK(checkpoint.at(prefix + "conv.bias").to_vector<double>() == std::vector{0.5, -0.25});
}

const std::string kSoundFiles[] = {
    "zip_p2.pth",    "zip_p5.pth",     "legacy.pth",        "module.pth",   "legacy_module.pth",
    "scripted.pt",   "views.pth",      "quantized.pth",     "rezipped.pth", "tensors.pkl",
    "stored.npz",    "compressed.npz", "stored.npz.gz",     "dict.npy",     "arrays_p0.pkl",
    "arrays_p2.pkl", "arrays_p5.pkl",  "plain.safetensors", "flax.msgpack", "long64.t7",
    "long32.t7",     "ascii.t7",       "printed.txt",       "lists.json"};

TEST_CASE("every format gives the same tensors, from a file and from memory") {
  for (const std::string& name : kSoundFiles) {
    INFO(name);
    check_conv(load_checkpoint(path_of(name)));
    check_conv(load_checkpoint(own_bytes(test::read_file(path_of(name)))));
  }
  check_conv(load_checkpoint(path_of("parameters.txt")));
  check_conv(load_checkpoint(path_of("sharded")));
  check_conv(load_checkpoint(path_of("tensors.map"), {.format = "tensor-map"}));
  check_weight(load_checkpoint(path_of("permuted.pkl")).at("tensor"));
  check_weight(load_checkpoint(path_of("fortran_big_endian.npy")).at("tensor"));
}

TEST_CASE("a file cut anywhere is called truncated") {
  for (const std::string& name : kSoundFiles) {
    const std::string whole = test::read_file(path_of(name));
    // The last 22 bytes of a ZIP64 archive only repeat what comes before them.
    for (std::size_t size = 64; size + 22 < whole.size(); size += 37) {
      INFO(name, " cut to ", size);
      CHECK_ERROR(load_checkpoint(own_bytes(whole.substr(0, size))), "truncated");
    }
  }
}

TEST_CASE("leaves that are not tensors are metadata") {
  const Checkpoint training = load_checkpoint(path_of("training.pth"));
  check_conv(training, "model.");
  const std::map<std::string, std::string> expected = {
      {"epoch", "12"}, {"best", "0.75"}, {"args.steps", "[30, 60]"}};
  CHECK(training.metadata == expected);
  CHECK(load_checkpoint(path_of("plain.safetensors")).metadata.at("note") == "a \"b\"");
  CHECK(load_checkpoint(path_of("flax.msgpack")).metadata.at("step") == "7");
  CHECK(load_checkpoint(path_of("long64.t7")).metadata.at("conv.__class__") ==
        "nn.SpatialConvolution");
}

TEST_CASE("damaged data is found when it is read, and the error names the file") {
  std::string content = test::read_file(path_of("zip_p2.pth"));
  content[content.find("\0\0\0\x3f\0\0\x80\xbe"s)] = 1;
  const test::TemporaryFolder folder;
  const Checkpoint checkpoint = load_checkpoint(folder.write("flipped.pth", content));
  check_weight(checkpoint.at("conv.weight"));
  CHECK_ERROR(checkpoint.at("conv.bias").bytes(),
              "flipped.pth: zip member 'zip_p2/data/1': CRC mismatch");
}

TEST_CASE("files that start like another format") {
  const std::string header = R"({"weight_map":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  const std::string named = static_cast<char>(header.size()) + std::string(7, '\0') + header + "x";
  CHECK(load_checkpoint(own_bytes(named)).size() == 1);
  // A table of 123 entries has a brace where safetensors does.
  const std::string table = "\3\0\0\0\1\0\0\0{\0\0\0"s + std::string(123 * 8, '\0');
  CHECK(load_checkpoint(own_bytes(table)).format == "torch7");
}

TEST_CASE("wrong files are refused by cause") {
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"\n<!DOCTYPE html><p>404", "HTML"},
      {"\x89HDF\r\n\x1a\n", "truncated"},
      {"\xff\xfe"
       "1\0"s,
       "UTF-16"},
      {R"({"weight_map": {"a": "../b.safetensors"}})", "not in the folder"},
      {R"({"weight_map": {"a": "b.safetensors"}})", "shard 'b.safetensors' is missing"}};
  const test::TemporaryFolder folder;
  for (const auto& sample : cases)
    CHECK_ERROR(load_checkpoint(folder.write("x", sample.first)), sample.second);
  CHECK_ERROR(load_checkpoint(folder.path()), "holds none of model.safetensors");
  CHECK_ERROR(load_checkpoint(path_of("stored.npz"), {.raw = DType::kUInt8}), "header of its own");
}

TEST_CASE("limits refuse a file before its memory is set aside") {
  const auto load = [](const char* name, Limits limits) {
    load_checkpoint(path_of(name), {.limits = limits});
  };
  CHECK_ERROR(load("expanded.pth", {}), "max_expansion");
  CHECK_ERROR(load("doubling.pkl", {.expansion_allowance = 1 << 20}), "max_expansion");
  CHECK_ERROR(load("doubling.pkl", {.max_nesting = 20}), "max_nesting");
  CHECK_ERROR(load("stored.npz.gz", {.max_expansion = 1, .expansion_allowance = 0}),
              "max_expansion");
  for (const char* name : {"legacy.pth", "stored.npz", "plain.safetensors", "flax.msgpack",
                           "ascii.t7", "lists.json"}) {
    CHECK_ERROR(load(name, {.max_rank = 3}), "max_rank");
    CHECK_ERROR(load(name, {.max_keys = 1}), "max_keys");
  }
}

}  // namespace
}  // namespace refcnn
