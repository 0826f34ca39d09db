// libFuzzer's entry point. REFCNN_FUZZ_TARGET chooses the parser, so that one program serves all.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "targets.hpp"

namespace {

const refcnn::fuzz::Target& chosen_target() {
  const char* name = std::getenv("REFCNN_FUZZ_TARGET");
  for (const refcnn::fuzz::Target& target : refcnn::fuzz::targets()) {
    if (name != nullptr && target.name == name) return target;
  }
  std::fputs("REFCNN_FUZZ_TARGET must name a target of tests/fuzz/targets.cpp\n", stderr);
  std::_Exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const refcnn::fuzz::Target& target = chosen_target();
  refcnn::fuzz::run(target, std::as_bytes(std::span(data, size)));
  return 0;
}
