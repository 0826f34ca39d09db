// No command loses a file, whatever it is told to write and however it ends.
#include <csignal>
#include <map>

#include "command.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn::test {
namespace {

namespace fs = std::filesystem;

const std::string kRun = "refcnn run model.pth --graph model.json ";

std::map<fs::path, std::string> files_in(const fs::path& folder) {
  std::map<fs::path, std::string> files;
  for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
    const bool is_log = file.filename() == ".out" || file.filename() == ".err";
    if (fs::is_regular_file(file) && !is_log) files[file] = read_file(file);
  }
  return files;
}

TEST_CASE("an output that would lose a file is refused before the work starts") {
  const Shell shell;
  REQUIRE(shell.refcnn("convert model.pth net.json --graph model.json").status == 0);
  REQUIRE(shell.script("ln -s model.pth link.pth").status == 0);
  fs::permissions(shell.write("golden.npy", "precious"), fs::perms::owner_read);
  shell.write("pictures/broken.png", "no picture");
  const auto before = files_in(shell.path());
  const std::pair<std::string, std::string> cases[] = {
      {kRun + "pictures -o model.pth", "is in use"},
      {kRun + "pictures -o link.pth", "is in use"},
      {kRun + "pictures -o ./model.json", "is in use"},
      {kRun + "pictures --labels labels.txt -o labels.txt", "is in use"},
      {kRun + "pictures/bag.png -o pictures/bag.png", "is in use"},
      {kRun + "pictures/bag.png -o a.npz --trace ./a.npz", "two outputs"},
      {kRun + "pictures/bag.png -o golden.npy", "write-protected"},
      {kRun + "pictures -o absent/a.csv", "folder does not exist"},
      {kRun + "pictures -o a.xlsx", "cannot be written"},
      {kRun + "pictures/bag.png -o a.jpg", ".png for a picture"},
      {"refcnn run net.json pictures -o net.weights.safetensors", "is in use"},
      {"refcnn convert model.pth model.pth", "is in use"},
      {"refcnn convert net.weights.safetensors net.json --graph model.json", "is in use"},
      {"refcnn verify net.json sneaker-layers.npz --report sneaker-layers.npz", "is in use"}};
  for (const auto& [command, cause] : cases) {
    const Finished done = shell.script(command);
    const std::string shown = command + "\n" + done.err;
    INFO(shown);
    CHECK(done.status == 2);
    CHECK(contains(done.err, cause));
    CHECK_FALSE(contains(done.err, "broken.png"));
  }
  CHECK((files_in(shell.path()) == before));
}

TEST_CASE("what lies behind /dev/stdout is added to" * doctest::skip(kWindows)) {
  const Shell shell;
  shell.write("log.txt", "earlier\n");
  REQUIRE(shell.refcnn("convert model.pth /dev/stdout --to text --only fc.bias >>log.txt").status ==
          0);
  CHECK(read_file(shell / "log.txt").starts_with("earlier\n{\n  \"fc.bias\""));
}

TEST_CASE("outputs are written although standard output is closed") {
  const Shell shell;
  CHECK(shell.script(kRun + "pictures --json -o scores.csv >&-").status == 2);
  CHECK(read_file(shell / "scores.csv") == shell.script(kRun + "pictures --csv").out);
}

TEST_CASE("a set of files is replaced together or not at all" * doctest::skip(kWindows)) {
  const Shell shell;
  shell.write("relu.json", R"({"refcnn": 1, "inputs": [{"shape": [1, 4]}],
                               "layers": [{"name": "y", "op": "relu"}]})");
  REQUIRE(shell.refcnn("emit-c relu.json -o c").status == 0);
  const auto before = files_in(shell / "c");
  CHECK(shell.script("ulimit -f 200; refcnn emit-c model.pth --graph model.json -o c").status == 2);
  CHECK((files_in(shell / "c") == before));
}

TEST_CASE("a command that is interrupted leaves no temporary file" * doctest::skip(kWindows)) {
  const Shell shell;
  // It has begun the trace's file when it comes to wait for a reader of the pipe.
  const Finished done = shell.script(
      "mkdir out; mkfifo pipe.csv; " + kRun +
      "pictures/bag.png --trace out/t.npz -o pipe.csv & "
      "while [ -z \"$(ls -A out)\" ] && kill -0 $!; do sleep 0.05; done; kill -TERM $!; wait $!");
  CHECK(done.status == 128 + SIGTERM);
  CHECK(fs::is_empty(shell / "out"));
}

TEST_CASE("the flags that convert prints give the names back through a shell") {
  const Shell shell;
  Checkpoint weights;
  for (const char* name : {"-a b", "$HOME,'x':1", "\x1b[2J"})
    weights.add(name, random_tensor({2}, 1));
  save_checkpoint(shell / "w.npz", weights);
  const std::string flags = shell.refcnn("convert w.npz w.bin").out;
  CHECK_FALSE(contains(flags, "\x1b"));
  REQUIRE(shell.refcnn("convert w.bin back.npz " + flags).status == 0);
  const Checkpoint back = load_checkpoint(shell / "back.npz");
  for (const NamedTensor& entry : weights) CHECK(back.find(entry.name) != nullptr);
}

TEST_CASE("paths may be in any script") {
  const Shell shell;
  const std::string folder = "Обувь 靴 👟/", name = folder + "τσάντα-حقيبة";
  REQUIRE(shell.script("mkdir '" + folder + "' && cp pictures/bag.png '" + name + ".png'").status ==
          0);
  const std::string model = " '" + name + ".json' ", picture = " '" + name + ".png' ";
  REQUIRE(shell.refcnn("convert model.pth --graph model.json" + model).status == 0);
  const Finished done = shell.refcnn("run" + model + "'" + folder + "' --csv --top 1");
  CHECK(contains(done.out, "τσάντα-حقيبة.png\","));
  CHECK(contains(done.out, "Bag"));
  const std::string trace = " '" + name + ".npz' ";
  REQUIRE(shell.refcnn("run" + model + picture + "--trace" + trace).status == 0);
  CHECK(shell.refcnn("verify" + model + trace + "--input" + picture).status == 0);
  CHECK(shell.script("test -s" + trace).status == 0);
  CHECK(contains(shell.refcnn("run" + model + picture + "-o" + picture).err, "is in use"));
  CHECK(contains(shell.refcnn("run" + model + "缺.png").err, "缺.png: cannot be opened"));
}

TEST_CASE("a picture whose name is not UTF-8 runs like any other" * doctest::skip(kWindows)) {
  const Shell shell;
  fs::copy(shell / "pictures/bag.png", shell / "pictures/caf\xe9.png");
  REQUIRE(shell.script(kRun + "pictures --json -o scores.npz").status == 0);
  CHECK(load_checkpoint(shell / "scores.npz").size() == 5);
}

}  // namespace
}  // namespace refcnn::test
