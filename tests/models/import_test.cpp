#include <random>
#include <set>

#include "api/save.hpp"
#include "helpers.hpp"
#include "loaders/file_writer.hpp"
#include "loaders/json_value.hpp"
#include "loaders/zip.hpp"
#include "models/architectures/recognise.hpp"
#include "models/description/read_layer.hpp"
#include "models/onnx/import.hpp"
#include "models/pt2/import.hpp"

namespace refcnn::test {
namespace {

std::filesystem::path model(const std::string& name) { return fixture("models/" + name); }
Bytes content_of(const std::string& name) { return own_bytes(test::read_file(model(name))); }

void check_outputs(const Network& network, double tolerance) {
  const Checkpoint expected = load_checkpoint(model("expected.npz"));
  const std::vector<Tensor> outputs = run(network, expected.at("x"));
  REQUIRE(outputs.size() == 2);
  CHECK(relative_error(outputs[0], expected.at("scores")) < tolerance);
  CHECK(relative_error(outputs[1], expected.at("picture")) < tolerance);
}

TEST_CASE("every route gives PyTorch's outputs for a larger batch, also once it is saved again") {
  for (const std::string name :
       {"net-2.10.pt2", "net-2.14.pt2", "decomposed-2.10.pt2", "decomposed-2.14.pt2", "net.onnx",
        "stored.json", "stored.safetensors"}) {
    CAPTURE(name);
    // The ONNX exporter folds batch norm in float32.
    const double tolerance =
        name.ends_with(".onnx") || name.ends_with(".safetensors") ? 1e-6 : 1e-13;
    const Network network = open_network(model(name), {.input_shapes = {{1, 3, 8, 12}}});
    check_outputs(network, tolerance);
    const TemporaryFolder folder;
    for (const char* saved : {"net.safetensors", "net.json"}) {
      save_network(folder / saved, network);
      check_outputs(open_network(folder / saved), tolerance);
    }
  }
}

TEST_CASE("a .pt2 keeps its layers' names and its weights' keys") {
  const Graph graph = build_graph(open_network(model("net-2.14.pt2")));
  CHECK(layer_names(graph).starts_with(
      "x stem block.conv block.bn block.relu block.add block.relu@1 "));
  const auto names = pt2_layer_names(content_of("net-2.10.pt2"));
  CHECK(names.at("relu__1") == "block.relu@1");
  CHECK(names.at("pixel_shuffle") == "shuffle");
  CHECK(load_checkpoint(model("net-2.10.pt2")).at("block.bn.running_var").shape() == Shape{4});
  // addmm on a transposed weight is a Linear on the stored one.
  const Graph decomposed = build_graph(open_network(model("decomposed-2.14.pt2")));
  CHECK(std::get<Linear>(decomposed.nodes[decomposed.outputs[0].node].op).weight.key ==
        "fc.weight");
}

TEST_CASE("what cannot run is refused at once") {
  CHECK_ERROR(open_network(model("training.pt2")), "training mode, in block.bn");
  for (const char* name : {"aten.cosh", "aten.cumprod", "aten.tan", "higher_order.cond"}) {
    CHECK_ERROR(open_network(model("unsupported.pt2")), name);
  }
  CHECK_ERROR(open_network(model("lstm.onnx")), "LSTM (in ");
  CHECK_ERROR(open_network(model("net-2.10.pt2"), {.input_shapes = {{1, 3, 16, 16}}}),
              "dynamic_shapes");
}

TEST_CASE("ONNX's external data comes from the model's own folder") {
  const Tensor x = random_tensor({1, 3, 8, 12}, 1);
  CHECK(relative_error(run(open_network(model("external.onnx")), x)[1],
                       run(open_network(model("net-2.10.pt2")), x)[1]) < 1e-6);
  CHECK_ERROR(open_network(content_of("external.onnx")), "opened by its path");
  const TemporaryFolder folder;
  std::string bytes = test::read_file(model("external.onnx"));
  CHECK_ERROR(open_network(folder.write("net.onnx", bytes)), "'external.onnx.data' is missing");
  folder.write("external.onnx.data", "short");
  CHECK_ERROR(open_network(folder / "net.onnx"), "truncated");
  bytes.replace(bytes.find("external.onnx.data"), 3, "../");
  CHECK_ERROR(open_network(folder.write("net.onnx", bytes)), "outside the model's own folder");
}

TEST_CASE("a TensorProto file is a checkpoint") {
  CHECK(load_checkpoint(model("x.pb")).at("x").to_vector<float>() == std::vector<float>{1, 2, 3});
}

TEST_CASE("torchvision's layouts are recognised, with every parameter in a layer") {
  const Bytes content = content_of("layouts.zip");
  Reading reading(content.view.size(), {});
  const Zip layouts(content, reading);
  for (const std::string& name : layouts.names()) {
    CAPTURE(name);
    const JsonValue layout = JsonValue::parse(as_text(layouts.read(name).view), {});
    Checkpoint checkpoint;
    for (const JsonValue::Member& entry : layout.at("shapes").object()) {
      // As in torchvision's pretrained DenseNets.
      std::string key = entry.key;
      const size_t number = key.rfind('.') - 1;
      if (contains(key, "denseblock2")) key.insert(number, ".");
      checkpoint.add("model.module." + key, Tensor(DType::kFloat32, entry.value.integers(),
                                                   []() -> Bytes { fail("a weight was read"); }));
    }
    const Recognition found = recognise(checkpoint, {});
    const Graph graph = assemble(found.description, {{2, 3, 224, 224}}, {});
    int64_t parameters = 0;
    for (const Node& node : graph.nodes) parameters += parameters_of(node);
    CHECK(found.name == name);
    CHECK(parameters == layout.at("parameters").integer());
    CHECK(graph.nodes.back().shape == Shape{2, 10});
    CHECK_ERROR(recognise(checkpoint, {.architecture = name + "0"}), "the weights are those of");
    if (name == "resnet18") {
      const std::string config =
          R"({"architecture": "resnet18", "pretrained_cfg": {"crop_pct": 0.95}})";
      CHECK(recognise_timm(checkpoint, config, {}).description.inputs[0].image.resize ==
            Shape{235});
      CHECK_ERROR(recognise_timm(checkpoint, R"({"architecture": "resnet18d"})", {}),
                  "'conv1.0.weight' is missing");
      CHECK_ERROR(recognise_timm(checkpoint, R"({"architecture": "resnet34"})", {}), "18 layers");
      CHECK_ERROR(recognise_timm(checkpoint, R"({"architecture": "resnet18_x"})", {}),
                  "timm.create_model");
      const std::string bordered =
          R"({"architecture": "resnet18", "pretrained_cfg": {"crop_mode": "border"}})";
      CHECK_ERROR(recognise_timm(checkpoint, bordered, {}), "pixels. Export it in Python");
    }
    checkpoint.add("model.module.extra.weight", Tensor({1}, std::vector{1.0}));
    CHECK_ERROR(recognise(checkpoint, {}), "extra.weight");
  }
  CHECK_ERROR(open_network(model("expected.npz")), "torch.export.save");
}

/// A .pt2 with another graph in it.
Bytes repacked(const Zip& zip, const std::string& member, const std::string& program) {
  const TemporaryFolder folder;
  FileWriter file(folder / "net.pt2");
  ZipWriter writer(file);
  for (const std::string& name : zip.names()) {
    const Bytes original = zip.read(name);
    writer.add(name, name == member ? program : as_text(original.view));
  }
  writer.finish();
  file.commit();
  return own_bytes(test::read_file(folder / "net.pt2"));
}

TEST_CASE("a damaged model gives an Error or a graph") {
  const Bytes archive = content_of("decomposed-2.10.pt2");
  Reading reading(archive.view.size(), {});
  const Zip zip(archive, reading);
  const std::string member = zip.folder_of("models/model.json").value() + "models/model.json";
  const std::string sources[] = {test::read_file(model("net.onnx")),
                                 test::read_file(model("stored.safetensors")),
                                 std::string(as_text(zip.read(member).view))};
  std::mt19937 random(1);
  int refused = 0;
  constexpr int kTries = 150;
  for (int i = 0; i < kTries; ++i) {
    std::string bytes = sources[i % 3];
    for (int change = 0; change < 3; ++change) {
      const size_t at = random() % bytes.size(), digit = bytes.find_first_of("0123456789", at);
      if (i % 3 == 0) bytes[at] = static_cast<char>(random());
      if (i % 3 != 0 && digit != bytes.npos) bytes[digit] = static_cast<char>('0' + random() % 10);
    }
    const Bytes damaged = i % 3 == 2 ? repacked(zip, member, bytes) : own_bytes(bytes);
    refused += error_of([&] { build_graph(open_network(damaged), {{1, 3, 8, 12}}); }) != "no error";
  }
  CHECK(refused > 0);
  CHECK(refused < kTries);
}

/// The words in backticks in the table row that starts with `heading`.
std::set<std::string> listed_in(const std::string& page, const std::string& heading) {
  const std::string text = test::read_file(source_path(page));
  const size_t row = text.find("\n| " + heading + " |");
  REQUIRE(row != text.npos);
  std::set<std::string> words;
  for (size_t at = text.find('`', row); at < text.find('\n', row + 1);) {
    const size_t end = text.find('`', at + 1);
    words.insert(text.substr(at + 1, end - at - 1));
    at = text.find('`', end + 1);
  }
  return words;
}

TEST_CASE("the manual lists exactly the supported operators") {
  const std::pair<std::string, std::vector<std::string>> tables[] = {
      {"Description", description_op_names()},
      {"ONNX operators", onnx_operator_names()},
      {"ATen operators", aten_operator_names()}};
  for (const auto& table : tables) {
    std::set<std::string> documented = listed_in("docs/operators.md", table.first);
    for (const std::string& name : table.second) CHECK_MESSAGE(documented.erase(name) == 1, name);
    for (const std::string& name : documented) FAIL_CHECK("not supported: " << name);
  }
}

}  // namespace
}  // namespace refcnn::test
