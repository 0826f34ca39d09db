// Keras and TensorFlow Lite models, against the outputs that their own frameworks gave.
#include "core/dtype.hpp"
#include "helpers.hpp"
#include "models/keras/import.hpp"
#include "models/tflite/call.hpp"

namespace refcnn {
namespace {

/// Runs a fixture on the inputs in the .npz beside it. Integers must be equal.
void check_against_framework(const std::string& name, double tolerance = 1e-5) {
  INFO(name);
  const Checkpoint recorded = load_checkpoint(test::fixture(name).replace_extension(".npz"));
  std::vector<Tensor> inputs, expected;
  std::vector<Shape> shapes;
  for (const auto& [key, tensor] : recorded)
    (key.starts_with("input") ? inputs : expected).push_back(tensor);
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  const Graph graph = build_graph(open_network(test::fixture(name)), shapes);
  const std::vector<Tensor> outputs = run_reference(graph, inputs);
  REQUIRE(outputs.size() == expected.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    INFO(graph.nodes[graph.outputs[i].node].name);
    const bool is_real = is_floating(expected[i].dtype());
    CHECK((is_real || outputs[i].dtype() == expected[i].dtype()));
    CHECK(test::relative_error(outputs[i], expected[i]) <= (is_real ? tolerance : 0));
  }
}

/// Opens a fixture with each `from` in it replaced by text of the same length.
Graph graph_of_edited(const std::string& name, std::string_view from, std::string_view to) {
  std::string content = test::read_file(test::fixture(name));
  REQUIRE((from.size() == to.size() && test::contains(content, from)));
  for (size_t at = content.find(from); at != content.npos; at = content.find(from, at + 1))
    content.replace(at, from.size(), to);
  return sample_graph(open_network(own_bytes(content)));
}

}  // namespace

TEST_CASE("Keras models give Keras's outputs") {
  for (const std::string model : {"weighted", "plain", "signal", "functions", "nested"}) {
    check_against_framework("keras/" + model + "-2.h5");
    check_against_framework("keras/" + model + "-3.keras");
  }
  check_against_framework("keras/nested-2.keras");
  check_against_framework("keras/nested-3.h5");
}

TEST_CASE("a Keras layer keeps its name, its free axes and its order of axes") {
  const Graph graph = build_graph(open_network(test::fixture("keras/weighted-3.keras")));
  CHECK(test::layer_names(graph).starts_with("x conv.permute conv.conv conv conv2d "));
  CHECK(graph.nodes[3].source_order == Shape{0, 2, 3, 1});
  CHECK(graph.outputs[0].name == "conv");
  CHECK(open_network(test::fixture("keras/signal-2.h5")).inputs[0].shape == Shape{1, -1, 2});
}

TEST_CASE("what a Keras file needs and refcnn lacks is refused by name") {
  const std::string plain = "keras/plain-2.h5";
  CHECK_ERROR(graph_of_edited(plain, R"("Dropout")", R"("Lambda" )"),
              "Lambda, whose Python code refcnn never runs (in dropout)");
  CHECK_ERROR(graph_of_edited(plain, "Pooling2D", "Folding2D"),
              "4 operators that are not supported");
  CHECK_ERROR(graph_of_edited(plain, R"(aspect_ratio": false)", R"(aspect_ratio": true )"),
              "its setting 'crop_to_aspect_ratio' is not supported");
  CHECK_ERROR(graph_of_edited(plain, "\"softsign\"", "\"hardsign\""), "the activation 'hardsign'");
  CHECK_ERROR(graph_of_edited(plain, "\"Functional\"", "\"MyOwnModel\""), "class 'MyOwnModel'");
  CHECK_ERROR(
      graph_of_edited("keras/weighted-2.h5", R"("use_bias": false)", R"("use_bias": true )"),
      "needs 2 weights, but the file has 1");
  CHECK_ERROR(
      graph_of_edited("keras/nested-2.h5", R"("trainable": false)", R"("trainable": true )"),
      "is in the place of its");
  CHECK_ERROR(open_network(test::fixture("keras/signal.weights.h5")), "weights but no layers");
}

TEST_CASE("a class of the user's is not taken for Keras's own of the same name") {
  for (const char* module : {"null", R"("my_layers")"}) {
    const KerasFile file{
        .config = fmt::format(R"({{"class_name": "Sequential", "config": {{"layers": [
      {{"module": {}, "class_name": "Softmax", "registered_name": "Softmax", "config": {{}}}}]}}}})",
                              module),
        .version = "3.0"};
    CHECK_ERROR(keras_network(file, {}, {{}, {}, ModelOptions()}), ".Softmax (in softmax)");
  }
}

TEST_CASE("TensorFlow Lite models give LiteRT's outputs") {
  check_against_framework("tflite/layers-float.tflite");
  check_against_framework("tflite/newer-float.tflite");
  check_against_framework("tflite/real_only-float.tflite");
  check_against_framework("tflite/classifier-float16.tflite");
  // LiteRT rounds this model's activations to 8 bits as it goes, and refcnn does not.
  check_against_framework("tflite/classifier-dynamic.tflite", 2e-2);
}

TEST_CASE("quantized TensorFlow Lite models give the very integers of its reference kernels") {
  check_against_framework("tflite/layers-int8.tflite");
  check_against_framework("tflite/layers-uint8.tflite");
  check_against_framework("tflite/newer-int8.tflite");
}

TEST_CASE("a TensorFlow Lite layer is named after its operator and its index") {
  const Network network = open_network(test::fixture("tflite/classifier-float16.tflite"));
  CHECK(test::contains(test::layer_names(build_graph(network)), " conv_2d_3 mean_4 "));
  CHECK(build_graph(network).aliases.at("Mean") == "mean_4");
  CHECK(test::run(network, test::random_tensor({3, 6, 8, 4}, 1))[0].shape() == Shape{3, 8});
}

TEST_CASE("TensorFlow Lite's metadata gives the labels and the normalization") {
  const std::string content = test::read_file(test::fixture("tflite/metadata.tflite"));
  const Network network = open_network(own_bytes(content));
  CHECK(network.labels == std::vector<std::string>{"red", "green", "blue"});
  CHECK(network.inputs[0].image.mean == std::vector{0.5});
  CHECK(network.inputs[0].image.std == std::vector{0.2});
  const Network bare = open_network(own_bytes(content.substr(0, content.find("PK\3\4"))));
  CHECK(bare.labels.empty());
  CHECK(test::contains(bare.notes.at(0), "labels that the file names are not used"));
}

TEST_CASE("the manual lists every TensorFlow Lite operator") {
  const std::string page = test::read_file(test::source_path("docs/tflite-keras.md"));
  for (const auto table :
       {tflite::layer_operators, tflite::shape_operators, tflite::math_operators}) {
    for (const auto& entry : table())
      CHECK_MESSAGE(test::contains(page, "`" + entry.first + "`"), entry.first);
  }
}

TEST_CASE("all unsupported TensorFlow Lite operators are named at once") {
  for (const char* name : {"CUMSUM", "TOPK_V2", "the custom operator AdjustHue"}) {
    CHECK_ERROR(open_network(test::fixture("tflite/unsupported.tflite")), name);
  }
}

}  // namespace refcnn
