#include <cmath>

#include "core/bytes.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

Checkpoint parse(const std::string& text) { return load_checkpoint(own_bytes(text)); }

TEST_CASE("one matrix, as people save it") {
  for (const std::string text : {
           "[[1.5, -2], [3, 0.25]]",
           "\xef\xbb\xbf[[ 1.5 -2. ]\r\n [ 3. 2.5e-1]]",
           "((1.5, -2,), (+3, .25,),)",
           "static const float w[2][2] = { /* row */ 1.5f, -2.f, // next\n3, 0.25F };",
           "Parameter containing:\ntensor([[1.5, -2.], [3., 0.25]], device='cuda:0', grad_fn=<A>)",
           "Output (layer 1):\narray([[1.5, -2], [3, 0.25]], dtype=float32)",
           "[[np.float32(1.5), np.float32(-2.0)], [np.int64(3), np.float64(0.25)]]",
           "1.5 -2\n\n3\t0.25",
           "# fc [2, 2]\n1.5,-2,\r\n,,\r\n3,0.25,\r\n",
           "Layer 1\nshape: (2, 2)\n1.5 | -2\r3 | 0.25",
           "a;b\n1,5;-2\n3;0,25\n",
           "1,5 -2\n3 0,25\n",
           "\"1,5\",\"-2\"\n3,\"0,25\"\n",
           ",0,1\n0,1.5,-2\n1,3,0.25\n",
           ",1.5,-2\n,3,0.25\n",
           "#define N 4\r#define W {{1.5, -2}, \\\r{3, 0.25}}\r",
           "fc: 1.5 -2\n3 0.25 # last\n",
           "shape: 2 2\n0x1.8p+0 -0x2\n3u 0x1p-2f\n",
           "#define N (4)\n# define W \\\r\n {{1.5, -2}, \\\n {3, 0.25}} // rows\nfloat w[N] = W;",
       }) {
    INFO(text);
    const Checkpoint checkpoint = parse(text);
    REQUIRE(checkpoint.size() == 1);
    CHECK(checkpoint.begin()->tensor.shape() == Shape{2, 2});
    CHECK(checkpoint.begin()->tensor.to_vector<double>() == std::vector{1.5, -2.0, 3.0, 0.25});
  }
}

TEST_CASE("text that could be misread is refused by cause") {
  const std::pair<const char*, const char*> cases[] = {
      {"1,5\n2,25\n", "decimal comma"},
      {"1,05,2,5\n", "decimal comma"},
      {"a,b\n1,5,2,5\n", "decimal comma"},
      {"a,b\n1.5,\n", "missing"},
      {"[\"1.5\"]", "in quotes"},
      {"1,234;2,500\n", "thousands"},
      {"1.234,5;2\n", "decimal comma"},
      {"[1,5 2,5]", "decimal comma"},
      {"[1,5, 2,5]", "decimal comma"},
      {"[1,5; 2,5]", "decimal comma"},
      {"1.5,,2\n", "missing"},
      {"NA,1.5\n1,2\n", "line 1: 'NA'"},
      {"1.5,#N/A\n", "#N/A"},
      {"1 2\n3 x\n", "line 2: 'x'"},
      {"0,1\n0.5,0.25\n", "column numbers"},
      {"1 2\n3\n", "ragged"},
      {"[[1], 2]", "ragged"},
      {"[[], [1]]", "ragged"},
      {"[1, ..., 2]", "'...'"},
      {"[null, 1]", "missing"},
      {"[1, 2] 3", "outside"},
      {"[1, 2)", "closes"},
      {"[1e999]", "1e999"},
      {"[1+2]", "1+2"},
      {"float w[3] = {1, 2};", "declared"},
      {"hello", "no rows"},
      {"0.5\n1.#J\n", "'1.#J'"},
      {"0.5\n1//2\n", "'1//2'"},
      {"[0x1G]", "0x1G"},
      {"int w[] = {010};", "octal"},
      {"int w[] = {1,\n#if 0\n2,\n#endif\n3};", "#if"},
      {"int w[] = {1\n# ifdef BIG\n, 2\n#endif\n};", "#if"},
      {"int w[] = {1,\n#include \"rest.h\"\n};", "#include"},
      {"fc: 1 2\n3 4\n", "may be a title"},
      {"fc = 0.5\n1.5\n", "may be a title"},
      {"output of layer one 0.5 1.5\n2.5 3.5\n", "may be a title"},
      {"a: 0.5 1.5\nb: 2.5 3.5\n", "line 1: 'a: 0.5 1.5' may be a title"},
      {"a: [0.5, 1.5]\n2.5 3.5\n", "line 1"},
      {"a: 0.5 1.5\nb: [2.5, 3.5]\n", "may be a title"},
      {"b: [2.5, 3.5]\na: 1 2", "may be a title"},
  };
  for (const auto& sample : cases) {
    INFO(std::string(sample.first));
    CHECK_ERROR(parse(sample.first), sample.second);
  }
}

TEST_CASE("names and shapes") {
  CHECK(parse("3\n1\n2\n").at("tensor").shape() == Shape{3});
  CHECK(parse("1, 2\n3, 4\n").at("tensor").shape() == Shape{2, 2});
  CHECK(parse("tensor(2.5)").at("tensor").shape() == Shape{});
  CHECK(parse("tensor([], size=(0, 3))").at("tensor").shape() == Shape{0, 3});
  CHECK(parse("[array([1]), array([2, 3])]").at("1").shape() == Shape{2});
  CHECK(parse("double a[] = {1};\ndouble b[2] = {2, 3};").at("b").shape() == Shape{2});
  const Checkpoint json = parse(R"({"caf\u00e9": {"w": [1]}, "note": "a\nb"})");
  CHECK(json.find("caf\xc3\xa9.w") != nullptr);
  CHECK(json.metadata.at("note") == "a\nb");
}

TEST_CASE("numbers and arrays as C has them") {
  using Values = std::vector<double>;
  const Checkpoint header = parse(
      "#define SHIFT 3\n#define MAX(a, b) \\\n 1, 2\n#define BIAS -1, 0x10 /* a\n b */\n"
      "const int8_t s[] = {0x7F, 0x80, 0xff};\nconst uint8_t u[] = {0xff};\nq15_t h[] = {0xFFFE};");
  CHECK(header.size() == 4);
  CHECK(header.at("BIAS").to_vector<double>() == Values{-1, 16});
  CHECK(header.at("s").to_vector<double>() == Values{127, -128, -1});
  CHECK(header.at("u").to_vector<double>() == Values{255});
  CHECK(header.at("h").to_vector<double>() == Values{-2});
  const Checkpoint for_cpp = parse(
      "#ifdef __cplusplus\nextern \"C\" {\n#endif\nuint8_t a[] = {-1, 256};\n#ifdef "
      "__cplusplus\n}\n#endif\n");
  CHECK(for_cpp.at("a").to_vector<double>() == Values{255, 0});
  CHECK(parse("[0x7FFFFFFFFFFFFFFF]").at("tensor").to_vector<int64_t>()[0] == INT64_MAX);
  const Values special =
      parse("1.#QNAN0\n-1.#IND00\n-1.#INF00e+000\n").at("tensor").to_vector<double>();
  CHECK(std::isnan(special[0]));
  CHECK(std::isnan(special[1]));
  CHECK(special[2] == -INFINITY);
}

TEST_CASE("an array is never passed over for the way in which it is spaced") {
  CHECK(parse("float\u00a0w[2]\u00a0=\u00a0{1,\u00a02};\nfloat b[] = {3};").at("w").size() == 2);
  CHECK(parse("float w[2]{1, 2};\nfloat b[] = {3};").at("w").size() == 2);
  CHECK_ERROR(parse("vector<int> w{1, 2};\nfloat b[] = {3};"), "between the name and its braces");
  CHECK_ERROR(parse("1\u00a0000;2\n3;4\n"), "is not a number");
}

TEST_CASE("a tensor remembers the most digits that were printed") {
  const PrintedDigits digits =
      parse("[123.4500, 1.25e-3, nan]").at("tensor").printed_digits().value();
  CHECK(digits.decimals == 5);
  CHECK(digits.significant == 7);
}

}  // namespace
}  // namespace refcnn
