#include "cli/command.hpp"
#include "refcnn/checkpoint.hpp"
#include "refcnn/refcnn_trace.h"

namespace refcnn::test {
namespace {

const std::string kVerify = "verify model.pth --graph model.json ";
const std::string kSneaker = " --input pictures/sneaker.png";

TEST_CASE("verify passes the stored traces, in every form") {
  const Shell shell;
  std::filesystem::copy(fixture("traces"), shell.path(), std::filesystem::copy_options::recursive);
  const std::pair<std::string, std::string> cases[] = {
      {"sneaker-layers.npz" + kSneaker, "all 18 layers"},
      {"folder", "all 2 layers"},
      {"folder" + kSneaker, "all 3 layers"},
      {"ends.npz", "the one layer"},
      {"doubles.bin" + kSneaker, "the one layer"},
      {"folder/fc.txt --input folder/input.npy", "the one layer"}};
  for (const auto& [arguments, words] : cases) {
    const Finished done = shell.refcnn(kVerify + arguments);
    const std::string shown = arguments + "\n" + done.out + done.err;
    INFO(shown);
    CHECK(done.status == 0);
    CHECK(contains(done.out, words));
    CHECK(contains(done.out, "fast back end agrees"));
  }
}

TEST_CASE("verify reports a mismatch as text, JSON and a page") {
  const Shell shell;
  REQUIRE(shell
              .refcnn("run model.pth pictures/sneaker.png --graph model.json --scale 1 "
                      "--trace port.npz")
              .status == 0);
  const Finished text = shell.refcnn(kVerify + "port.npz --report page.html" + kSneaker);
  CHECK(text.status == 1);
  CHECK(contains(text.out, "input: 8-bit pixels are scaled by 1; the reference uses 1/255."));
  CHECK(contains(read_file(shell / "page.html"), "<code>input-scale</code>"));
  CHECK(contains(shell.refcnn(kVerify + "port.npz --json" + kSneaker).out,
                 "\"cause\": \"input-scale\""));
}

TEST_CASE("verify reads what refcnn_trace.h writes, and never passes on nothing") {
  const Shell shell;
  std::filesystem::create_directory(shell / "trace");
  const auto dump = [&](const char* name) {
    const auto values = load_checkpoint(shell / "sneaker-layers.npz").at("fc").to_vector<double>();
    REQUIRE(refcnn_trace_write((shell / "trace").string().c_str(), name, values.data(), 'f',
                               sizeof(double), values.size()) == 0);
  };
  CHECK(shell.refcnn(kVerify + "trace" + kSneaker).status == 2);
  dump("fc1");
  const Finished misnamed = shell.refcnn(kVerify + "trace" + kSneaker);
  CHECK(misnamed.status == 0);
  CHECK(contains(misnamed.out, "fc1 is fc"));
  dump("fc");
  CHECK(shell.refcnn(kVerify + "trace").status == 2);
  const Finished done = shell.refcnn(kVerify + "trace" + kSneaker);
  CHECK(done.status == 0);
  CHECK(contains(done.err, "no layer named fc1"));
}

TEST_CASE("refcnn_trace.h keeps names inside its folder, and integers in their type") {
  const TemporaryFolder folder;
  const std::string path = folder.path().string();
  const auto dumped = [&](const auto* values) {
    REQUIRE(refcnn_trace_write(path.c_str(), "../a", values, REFCNN_TRACE_KIND(values),
                               sizeof *values, 1) == 0);
    return load_checkpoint(folder / "%2E.%2Fa.npy").begin()->tensor;
  };
  const std::int8_t low = -3;
  const std::uint8_t high = 200;
  const std::int32_t index = 7;
  CHECK(dumped(&low).values<std::int8_t>()[0] == low);
  CHECK(dumped(&high).values<std::uint8_t>()[0] == high);
  CHECK(dumped(&index).values<std::int32_t>()[0] == index);
}

TEST_CASE("verify has a status of its own for a port that stopped early, and notes stale files") {
  const Shell shell;
  std::filesystem::create_directory(shell / "trace");
  REQUIRE(shell.refcnn("convert sneaker-layers.npz trace/conv1.npy --only conv1").status == 0);
  const Finished stopped = shell.refcnn(kVerify + "trace --json" + kSneaker);
  CHECK(stopped.status == 3);
  CHECK(contains(stopped.out, R"("complete": false)"));
  CHECK(shell.refcnn(kVerify + "trace --partial" + kSneaker).status == 0);

  REQUIRE(shell.refcnn("convert sneaker-layers.npz trace/fc.npy --only fc").status == 0);
  last_write_time(shell / "trace/fc.npy",
                  last_write_time(shell / "trace/fc.npy") - std::chrono::hours(24));
  CHECK(contains(shell.refcnn(kVerify + "trace" + kSneaker).err, "earlier run: fc.npy"));
}

}  // namespace
}  // namespace refcnn::test
