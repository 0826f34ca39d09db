// Lays buffers out in one block, so that those never alive together share memory.
#pragma once

#include <cstdint>
#include <vector>

namespace refcnn {

/// A buffer that is in use from step `first` to step `last`, both included.
struct Lifetime {
  std::int64_t size;
  int first, last;
};

struct ArenaLayout {
  /// Sums of sizes, so aligned as all the sizes are.
  std::vector<std::int64_t> offsets;
  std::int64_t size = 0;
};

ArenaLayout plan_arena(const std::vector<Lifetime>& buffers);

}  // namespace refcnn
