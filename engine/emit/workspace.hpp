// Lays the emitted function's buffers out in its workspace.
#pragma once

#include <map>

#include "core/shape.hpp"

namespace refcnn::emit {

/// In use from statement `first` to statement `last`, both included.
struct Buffer {
  int64_t bytes;
  DType dtype;
  int first, last;
  /// Inputs that it may be written over, if they are not read again. For each, how many bytes
  /// ahead of that input it must start.
  std::map<int, int64_t> leads;
};

struct Workspace {
  /// Each a multiple of its buffer's alignment.
  Shape offsets;
  int64_t bytes = 0;
  /// The statement at which the most bytes are in use.
  int fullest = 0;
};

/// `real_bytes` is the size of the type that float32 stands for.
Workspace plan_workspace(const std::vector<Buffer>& buffers, int64_t real_bytes);

}  // namespace refcnn::emit
