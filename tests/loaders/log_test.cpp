#include "loaders/text/log.hpp"

#include "support/support.hpp"

namespace refcnn::test {
namespace {

std::vector<Checkpoint> runs_of(std::string_view log) {
  const std::map<std::string, text::LoggedLayer> layers = {
      {"input", {3, 0}}, {"conv1", {6, 1}}, {"a/b c", {2, 2}}};
  const auto lookup = [&](const std::string& name) {
    return layers.contains(name) ? std::optional(layers.at(name)) : std::nullopt;
  };
  return text::read_log(log, lookup, {}).runs;
}

TEST_CASE("a layer is found in a log, whatever comes before and around it") {
  const char* const logs[] = {
      "conv1: 1 2.5 -3 4 5 6",
      ("\uFEFFboot: 2 cores, 80 MHz\r\nconv1:\r\n1, 2.5, -3,\r\n"
       "heap free: 1024\r\n4, 5, 6,\r\n7\r\n"),
      ("\x1b[0;32mI (300) nn: conv1 [1x6] = [1, 2.5, -3,\x1b[0m\n"
       "\x1b[0;32mI (317) nn: 4, 5, 6]\x1b[0m\n"),
      "12:00:01.123 -> conv1 (6):\n12:00:01.124 -> 1 2.5 -3\n12:00:01.125 -> 4 5 6\n",
      "[   0.120] conv1 shape=(2, 3): 1 2.5 -3\n[   0.121] 4 5 6\nconv1 took 12 ms\nconv1: 12\n",
      "--- conv1 output ---\n[[1 2.5 -3]\n [4 5 0x1.8p2]]\n",
      "conv1[0] = 1\nconv1[1] = 2.5\nconv1[2] = -3\nconv1[3] = 4\nconv1[4] = 5\nconv1[5] = 6\n",
      "conv1:\ny[0]: 1 2.5 -3\ny[1]: 4 5 6\n",
      "conv1 ch 0: 1 2.5 -3\nconv1 ch 1: 4 5 6\n",
      "I (1) conv1: 1 2.5 -3\nwifi: 7 8\nI (2) conv1: 4 5 6\n",
      "conv1: 1 2.5 -3 4 5 6 (min=-3, max=6)\n",
      "conv1 first 6 values: [1, 2.5, -3, 4, 5, 6, ..., 9]\n8 7 9\n",
      "conv1: 1.0 2.5-3.0\nE (9) wdt: these tasks hang:\nE (9) wdt: - IDLE\n4 5 6\n",
      "conv1: 0x3f800000 0x40200000 0xc0400000 0x40800000 0x40a00000 0x40c00000\n",
      "conv1 2 3 1 2.5 -3 4 5 6\n"};
  for (const char* log : logs) {
    CAPTURE(log);
    const std::vector<Checkpoint> runs = runs_of(log);
    REQUIRE(runs.size() == 1);
    CHECK(runs[0].size() == 1);
    CHECK(runs[0].at("conv1").to_vector<double>() == std::vector<double>{1, 2.5, -3, 4, 5, 6});
  }
}

TEST_CASE("a name that comes again starts the next run, and unknown names are kept") {
  const std::vector<Checkpoint> runs =
      runs_of("buf0: 1 2 3\na/b%20c: 4 5\nbuf0: 6 7 8\na/b%20c: 9 9\n");
  REQUIRE(runs.size() == 2);
  CHECK(runs[0].at("a/b c").size() == 2);
  CHECK(runs[1].at("buf0").to_vector<double>()[0] == 6);
  CHECK(runs_of("no numbers here\n").empty());
}

TEST_CASE("a capture may start and end in the middle of a run") {
  const std::vector<Checkpoint> runs = runs_of(
      "3 4 5 6\na/b%20c: 0 0\ninput: 1 2 3\nconv1: 1 2 3 4 5 6\na/b%20c: 7 8\ninput: 4 5 6\nconv1: "
      "1 2 -");
  REQUIRE(runs.size() == 1);
  CHECK(runs[0].at("a/b c").to_vector<double>() == std::vector<double>{7, 8});
  CHECK(runs_of("input: 1 2 3\nconv1: 1 2 3 4\n")[0].at("conv1").size() == 4);
  CHECK(runs_of("input: 1 2 3\nconv1: 1 2 3 4")[0].size() == 1);
}

}  // namespace
}  // namespace refcnn::test
