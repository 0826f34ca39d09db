#include "refcnn/evaluate.hpp"

#include <algorithm>

#include "api/sample.hpp"

namespace refcnn::test {
namespace {

namespace fs = std::filesystem;

/// Its class is a picture's strongest colour.
Model colour_model(const ModelOptions& options = {}) {
  return described(R"({"shape": [1, 3, 1, 1], "image": {"scale": 0.01}})",
                   R"({"name": "y", "op": "flatten"})", options);
}

/// Under `data`, in subfolders of these names: two red, one green, and a blue one that looks red.
struct Colours : TemporaryFolder {
  explicit Colours(const std::vector<std::string>& names) {
    for (const std::string& name : names) fs::create_directories(path() / "data" / name);
    write("data/" + names[0] + "/1.ppm", "P6 1 1 255 zAA");
    write("data/" + names[0] + "/a, b.ppm", "P6 1 1 255 zAB");
    write("data/" + names[1] + "/2.ppm", "P6 1 1 255 AzA");
    write("data/" + names[2] + "/3.ppm", "P6 1 1 255 zAa");
  }
};

TEST_CASE("subfolders take the model's labels, or else their sorted order") {
  const std::string blue = kWindows ? "&blue" : "<blue>";
  const Colours folder({"red", "green", blue});
  folder.write("data/red/broken.png", "no picture");
  std::size_t done = 0;
  const Model model = colour_model({.threads = 2, .labels = {"red", "green", blue}});
  const Evaluation result =
      evaluate(model, {folder / "data"},
               {.against = colour_model({.image = {.bgr = true}}),
                .progress = [&](std::size_t now, std::size_t) { done = now; }});
  CHECK((result.samples == 4 && result.top1 == 0.75 && result.top5 == 1 && done == 5));
  CHECK((result.against->top1 == 0.5 && result.against->agreement == 0.25));
  REQUIRE((result.failures.size() == 1 && result.mistakes.size() == 1));
  CHECK(contains(result.failures[0].file(), "broken.png"));
  CHECK(result.mistakes[0].picture.pixels == std::vector<std::uint8_t>{'z', 'A', 'a'});
  CHECK(contains(evaluation_json(result), "[2, 0, 0],\n    [0, 1, 0],\n    [1, 0, 0]"));
  CHECK(contains(evaluation_text(result), "1  " + blue + " taken for red"));
  CHECK(!contains(evaluation_html(result), blue));

  const Evaluation sorted = evaluate(colour_model(), {folder / "data"});
  CHECK(sorted.labels == std::vector<std::string>{blue, "green", "red"});
  CHECK(sorted.top1 == 0.5);
  CHECK_ERROR(evaluate(colour_model({.image = {.resize = {2}}}), {folder / "data"}), "2x2");
}

TEST_CASE("a truth table reads the same however it was saved") {
  const Colours folder({"r", "g", "b"});
  const Model model = colour_model({.labels = {"red", "green", "blue"}});
  const auto with_table = [&](const std::string& text) {
    return evaluate(model, {folder / "data", folder.write("truth.csv", text)});
  };
  for (const char* text :
       {"r/1.ppm,0\n\"r/a, b.ppm\",0\ng/2.ppm,1E+00\nb/3.ppm,2",
        "\xEF\xBB\xBFsep=;\r\nTest set;;\r\n;;\r\nfile;class;\r\nr\\1.ppm;0,0;\r\nr\\a, "
        "b.ppm;0,0;\r\ng\\2.ppm;1,0;\r\n;;\r\nb\\3.ppm;2,0;\r\nTotal;4;\r\n",
        "Label\tImage\r Red \tr/1.ppm\rred\tr/a, b.ppm\rGREEN\tg/2.ppm\rblue\t./b/3.ppm\r",
        ",file,class\n0,data/r/1.ppm,0\n1,\"data/r/a, "
        "b.ppm\",0\n2,data/g/2.ppm,1\n3,data/b/3.ppm,2\n"}) {
    CAPTURE(text);
    const Evaluation result = with_table(text);
    CHECK((result.samples == 4 && result.top1 == 0.75 && result.failures.empty()));
  }
  CHECK(with_table("gone.png,0\nr/1.ppm,0\n").failures.size() == 1);
  CHECK_ERROR(with_table("r/1.ppm,1\nb/3.ppm,3\n"), "line 2: the class is '3'");
  CHECK_ERROR(with_table("r/1.ppm,red\nb/3.ppm,bleu\n"), "line 2: 'bleu' is none");
  CHECK_ERROR(with_table("r/1.ppm,0\nb/3.ppm,\n"), "no class");
  CHECK_ERROR(with_table("r/1.ppm,0,1\n"), "head the right one 'class'");
  CHECK_ERROR(with_table(",file,label\n0,r/1.ppm,\n1,b/3.ppm,\n"), "column 'label' is empty");
  CHECK_ERROR(with_table("gone.png,0\n"), "no row names a file");
}

TEST_CASE("files that are named by numbers are told from classes and from rows' numbers") {
  const TemporaryFolder folder;
  // Files 0 to 5 are green, blue, red, green, blue and red.
  const std::array colours = {"AzA", "AAz", "zAA"};
  for (size_t i = 0; i < 6; ++i)
    folder.write(std::to_string(i) + ".png", std::string("P6 1 1 255 ") + colours.at(i % 3));
  const auto with_table = [&](const std::string& text) {
    return evaluate(colour_model(), {folder.path(), folder.write("truth.csv", text)});
  };
  for (const char* text : {"label,id\n2,1\n0,2\n1,0\n", "id,label\n1,2\n2,0\n0,1\n",
                           ",id,label\n0,1,2\n1,2,0\n2,0,1\n", "label,photo\n2,1\n0,2\n1,0\n",
                           "1,0\n2,1\n0,2\n1,3\n2,4\n0,5\n"}) {
    CAPTURE(text);
    const Evaluation result = with_table(text);
    CHECK((result.samples >= 3 && result.top1 == 1 && result.failures.empty()));
  }
  const Evaluation lacking = with_table("file,label\ngone.png,1\n1.png,2\n2.png,0\n");
  CHECK((lacking.samples == 2 && lacking.top1 == 1 && lacking.failures.size() == 1));
  CHECK_ERROR(with_table(",photo,label\n0,1,2\n1,2,0\n2,0,1\n"), "columns 1 and 2 could both");
  CHECK_ERROR(with_table("id,label\n1,\n2,0\n"), "line 2 gives '1' no class");
}

TEST_CASE("a subfolder has another sign for the slash in a label") {
  const Colours folder({"red_pink", "green", "blue"});
  const Model model = colour_model({.labels = {"red/pink", "green", "blue"}});
  CHECK(evaluate(model, {folder / "data"}).top1 == 0.75);
}

TEST_CASE("tensors are scored alike on any number of threads") {
  constexpr std::int64_t kCount = 300;
  const Tensor samples = random_tensor({kCount, 7}, 1);
  std::vector<int> truth, one_hot(kCount * 7);
  double first = 0, in_five = 0;
  for (std::int64_t i = 0; i < kCount; ++i) {
    const auto row = samples.values<float>().subspan(7 * i, 7);
    truth.push_back(int(i % 7));
    one_hot[7 * i + truth[i]] = 1;
    const auto better = std::ranges::count_if(row, [&](float x) { return x > row[truth[i]]; });
    first += better == 0 ? 1 : 0;
    in_five += better < 5 ? 1 : 0;
  }
  const auto on = [&](int threads, const Tensor& classes) {
    return evaluate(described(R"({"shape": [1, 7]})", R"({"name": "y", "op": "softmax"})",
                              {.threads = threads}),
                    {samples, classes});
  };
  const Evaluation result = on(1, Tensor({kCount}, truth));
  CHECK((result.top1 == first / kCount && result.top5 == in_five / kCount));
  CHECK(evaluation_json(on(3, Tensor({kCount, 7}, one_hot))) == evaluation_json(result));
  CHECK_ERROR(on(1, Tensor({2}, std::vector{0, 1})), "there are 300 samples");

  const Model binary = described(R"({"shape": [1, 1]})", R"({"name": "y", "op": "sigmoid"})");
  CHECK(evaluate(binary, {Tensor({4, 1}, std::vector{-2.0, -1.0, 1.0, 2.0}),
                          Tensor({4}, std::vector{0, 1, 1, 1})})
            .top1 == 0.75);
  CHECK_ERROR(evaluate(sample_model(), {Tensor({1, 28, 28}, std::vector<std::uint8_t>(784)),
                                        Tensor({1}, std::vector{0})}),
              "bytes");
}

}  // namespace
}  // namespace refcnn::test
