#include "cli/command.hpp"

namespace refcnn::test {
namespace {

TEST_CASE("run prints, tabulates and draws the boxes of a shipped detector") {
  const Shell shell;
  std::filesystem::copy(source_path("samples/frames/bright-squares.json"), shell / "m.json");
  shell.write("lit.pgm", "P5 2 1 255 \x01\xff");
  shell.write("dark.pgm", "P5 2 1 255 \x01\x01");
  CHECK(contains(shell.refcnn("run m.json lit.pgm").out, "light  class 0, from 1,0 to 2,1"));
  CHECK(contains(shell.refcnn("run m.json dark.pgm --json").out, "\"detections\": []"));
  CHECK(shell.refcnn("run m.json lit.pgm dark.pgm --csv").out ==
        "input,class,label,score,left,top,right,bottom,error\n\"lit.pgm\",0,\"light\",1,1,0,2,1,"
        "\n\"dark.pgm\",,,,,,,,\n");
  CHECK(shell.refcnn("run m.json lit.pgm -o boxes.png").status == 0);
  CHECK(contains(read_file(shell / "boxes.png"), "PNG"));
  CHECK(contains(shell.refcnn("run m.json lit.pgm --segment --detect ssd").err, "not both"));
}

TEST_CASE("eval prints its figures even where a picture fails") {
  const Shell shell;
  shell.write("truth.csv", "file,class\nbag.png,Bag\nsneaker.png,Sandal\ngone.png,Bag\n");
  const Finished done = shell.refcnn(
      "eval model.pth pictures --graph model.json --truth truth.csv --against model.pth --report "
      "r.html");
  CHECK(done.status == 2);
  CHECK(contains(done.out, "top-1 50.00%, top-5 100.00% on 2 samples, without 1 that failed"));
  CHECK(contains(done.out, "agree on 100.00%"));
  CHECK(contains(done.err, "gone.png"));
  CHECK(contains(read_file(shell / "r.html"), "data:image/png;base64,iVBOR"));
}

TEST_CASE("eval chooses a layer in the other model too, if it has that") {
  const Shell shell;
  const auto write_model = [&](const std::string& file, const std::string& layers) {
    shell.write(
        file, R"({"refcnn": 1, "inputs": [{"shape": [1, 3, 1, 1]}], "layers": [)" + layers + "]}");
  };
  write_model("argmax.json",
              R"({"name": "scores", "op": "flatten"}, {"name": "best", "op": "argmax", "dim": 1})");
  write_model("plain.json", R"({"name": "y", "op": "flatten"})");
  shell.write("green.ppm", "P6 1 1 255 AzA");
  shell.write("truth.csv", "green.ppm,1\n");
  const std::string eval = "eval argmax.json . --truth truth.csv ";
  CHECK(contains(shell.refcnn(eval).err, "name the layer of scores with --layer"));
  CHECK(contains(shell.refcnn(eval + "--layer scores --against argmax.json").out,
                 "agree on 100.00%"));
  CHECK(
      contains(shell.refcnn(eval + "--layer scores --against plain.json").out, "agree on 100.00%"));
}

}  // namespace
}  // namespace refcnn::test
