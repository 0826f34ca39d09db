// Counts allocations by replacing operator new, which a sanitizer's runtime has replaced already.
#ifndef REFCNN_SANITIZED

#include <atomic>
#include <cstdlib>

#include "refcnn/model.hpp"
#include "support/support.hpp"

namespace {
std::atomic<long> allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace refcnn::test {

TEST_CASE("a runner allocates nothing in a run") {
  const Model model(source_path("samples/fashion-mnist/model.pth"),
                    {.graph = source_path("samples/fashion-mnist/model.json"), .threads = 2});
  const long at_start = allocations;
  Runner runner(model);
  const std::vector<float> input(size_t{28} * 28, 0.5F);
  std::vector<float> output(10);
  const long before = allocations;
  runner.run(input.data(), output.data());
  const long after = allocations;
  CHECK(before > at_start);
  CHECK(after == before);
}

}  // namespace refcnn::test

#endif
