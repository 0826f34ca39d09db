#include <nlohmann/json.hpp>

#include "command.hpp"
#include "refcnn/checkpoint.hpp"
#include "refcnn/image.hpp"

namespace refcnn::test {
namespace {

const std::string kModel = " model.pth --graph model.json ";

}  // namespace

TEST_CASE("a folder is classified, and a broken picture is reported without losing the rest") {
  const Shell shell;
  shell.write("pictures/broken.png", read_file(shell / "pictures/bag.png").substr(0, 100));
  const Finished done = shell.refcnn("run" + kModel + "pictures --json --top 1");
  CHECK(done.status == 2);
  CHECK(contains(done.err,
                 kWindows ? "refcnn: pictures\\broken.png: " : "refcnn: pictures/broken.png: "));
  std::string labels;
  for (const auto& result : nlohmann::json::parse(done.out)) {
    labels += result.contains("error") ? "error" : result["outputs"][0]["top"][0]["label"];
    labels += ",";
  }
  CHECK(labels == "Ankle boot,Bag,error,Sneaker,Trouser,");
  const Finished shared = shell.refcnn("run" + kModel + "pictures --json --top 1 --threads 3");
  CHECK(shared.status == 2);
  CHECK(shared.out == done.out);
  CHECK(shared.err == done.err);
}

TEST_CASE("labels as Windows saves them stay text in CSV and in the terminal") {
  const Shell shell;
  shell.write("names.txt",
              "\xEF\xBB\xBF"
              "0\r\n1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n=\"a\",\x1b[2J\r\n9\r\n\r\n");
  const std::string run = "run" + kModel + "pictures/bag.png --labels names.txt --top 1";
  CHECK(contains(shell.refcnn(run + " --csv").out, R"(,0,1,8,"'=""a"",\x1b[2J",)"));
  CHECK_FALSE(contains(shell.refcnn(run).out, "\x1b"));
  shell.write("names.txt", "one\rtwo\n");
  CHECK(contains(shell.refcnn(run).err, "there are 2 labels, but the model's output is 1x10"));
}

TEST_CASE("both back ends write outputs and traces that match PyTorch's") {
  const Shell shell;
  const Checkpoint recorded = load_checkpoint(shell / "sneaker-layers.npz");
  for (const std::string backend : {"fast", "reference"}) {
    REQUIRE(shell
                .refcnn("run" + kModel +
                        "pictures/sneaker.png -o out.npy --trace trace.npz --backend " + backend)
                .status == 0);
    const Tensor output = load_checkpoint(shell / "out.npy").begin()->tensor;
    CHECK(output.dtype() == (backend == "fast" ? DType::kFloat32 : DType::kFloat64));
    CHECK(relative_error(output, recorded.at("fc")) < 1e-5);
    const Checkpoint trace = load_checkpoint(shell / "trace.npz");
    CHECK(trace.size() > 4);
    for (const NamedTensor& layer : trace) {
      CHECK(relative_error(layer.tensor, recorded.at(layer.name)) < 1e-5);
    }
  }
}

TEST_CASE("a picture-shaped output is written as a PNG") {
  const Shell shell;
  shell.write("same.json", R"({"refcnn": 1, "inputs": [{"name": "x", "shape": [1, 1, 28, 28]}],
                               "layers": [{"name": "same", "op": "identity"}]})");
  REQUIRE(shell.refcnn("run same.json pictures/bag.png -o copy.png").status == 0);
  CHECK(load_image(shell / "copy.png").pixels == load_image(shell / "pictures/bag.png").pixels);
  CHECK(shell.refcnn("run same.json pictures/bag.png -o copy.csv").status == 2);
  CHECK(contains(shell.refcnn("run same.json pictures/bag.png --csv").err, "lacks the values"));
}

TEST_CASE("a converted model runs alone") {
  const Shell shell;
  REQUIRE(shell.refcnn("convert" + kModel + "one.safetensors").status == 0);
  CHECK(contains(shell.refcnn("run one.safetensors pictures/bag.png --top 1").out, "Bag"));
}

TEST_CASE("inspect and bench give their documented JSON") {
  const Shell shell;
  const auto listing = nlohmann::json::parse(shell.refcnn("inspect" + kModel + "--json").out);
  CHECK(listing["tensors"][0]["name"] == "conv1.weight");
  CHECK(listing["layers"][1]["flops"] == 2 * 24 * 9 * 28 * 28);
  CHECK(listing["parameters"] == 44'722);
  const auto times = nlohmann::json::parse(shell.refcnn("bench" + kModel + "--runs 3 --json").out);
  CHECK(times["runs"] == 3);
  for (const char* field : {"median_ms", "min_ms", "load_ms", "isa", "threads"}) {
    CHECK(times.contains(field));
  }
}

TEST_CASE("bad usage has status 2 and names the cause") {
  const Shell shell;
  const std::string run = "run" + kModel + "pictures/bag.png ";
  const std::pair<std::string, std::string> cases[] = {
      {"run", "MODEL is required"},
      {"run absent.pth pictures", "refcnn: absent.pth: "},
      {run + "--top 0", "--top"},
      {run + "--mean a", "--mean: 'a' is not a number"},
      {run + "--scale 1/0", "--scale"},
      {run + "--resize 20", "the picture comes to 20x20, but the model takes 28x28"},
      {run + "--resize 20", "with --resize and --crop"},
      {run + "--isa mmx", "instruction set"},
      {run + "--threads -1", "threads"}};
  for (const auto& [arguments, cause] : cases) {
    const Finished done = shell.refcnn(arguments);
    CHECK(done.status == 2);
    const bool named = contains(done.err, cause);
    const std::string message = done.err;
    CHECK_MESSAGE(named, message);
  }
  CHECK(contains(shell.refcnn("run --help").out, "Examples:"));
}

}  // namespace refcnn::test
