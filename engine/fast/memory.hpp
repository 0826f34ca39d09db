// Aligned storage for packed weights and arenas.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace refcnn::fast {

/// Floats in a cache line, which also holds the widest vector.
constexpr std::int64_t kLine = 16;

/// Hands out uninitialised floats on cache lines, and frees them all with itself. Large blocks ask
/// for huge pages: weights stream through once a run, and would miss the TLB at every 4 KB.
class FloatStore {
 public:
  float* allocate(std::int64_t count);

 private:
  struct Free {
    std::align_val_t alignment;
    void operator()(float* block) const { ::operator delete(block, alignment); }
  };

  std::vector<std::unique_ptr<float, Free>> blocks_;
  float* next_ = nullptr;
  std::int64_t left_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace refcnn::fast
