#include "core/bytes.hpp"
#include "support/support.hpp"
#include "targets.hpp"

namespace refcnn {

TEST_CASE("every kept input ends in a result or a refcnn::Error") {
  int replayed = 0;
  for (const fuzz::Target& target : fuzz::targets()) {
    const auto folder = test::fixture("fuzz") / target.name;
    if (!std::filesystem::exists(folder)) continue;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      INFO(file.path());
      const std::string content = test::read_file(file.path());
      // A vector ends where its content does, so the sanitizer sees a read past it.
      const std::vector<char> input(content.begin(), content.end());
      CHECK_NOTHROW(fuzz::run(target, std::as_bytes(std::span(input))));
      ++replayed;
    }
  }
  CHECK(replayed > 0);
}

}  // namespace refcnn
