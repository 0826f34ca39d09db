// Aligned storage for packed weights and arenas.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace refcnn::fast {

/// Floats in a cache line, which also holds the widest vector.
constexpr std::int64_t kLine = 16;
constexpr std::int64_t kLineBytes = kLine * sizeof(float);

/// Hands out uninitialised memory on cache lines, and frees them all with itself.
class Store {
 public:
  template <class T>
  T* allocate(std::int64_t count) {
    return static_cast<T*>(allocate_bytes(count * std::int64_t{sizeof(T)}));
  }
  std::int64_t bytes_in_use() const { return used_; }
  /// Lets the system move what has been filled to huge pages, in the background. They make a run a
  /// few percent faster, but asking for them up front can make loading several times slower in a
  /// virtual machine, whose host must first find the memory.
  void prefer_huge_pages() const;

 private:
  struct Free {
    std::align_val_t alignment;
    std::size_t bytes;
    void operator()(std::byte* block) const { ::operator delete(block, alignment); }
  };

  void* allocate_bytes(std::int64_t count);

  std::vector<std::unique_ptr<std::byte, Free>> blocks_;
  std::byte* next_ = nullptr;
  std::int64_t left_ = 0;
  std::int64_t total_ = 0, used_ = 0;
};

}  // namespace refcnn::fast
