// What a plan consists of: steps, and the buffers that they work on.
#pragma once

#include <functional>

#include "fast/kernels/kernels.hpp"
#include "fast/memory.hpp"
#include "fast/plan.hpp"
#include "fast/view.hpp"

namespace refcnn::fast {

struct Range {
  int64_t first, last;

  int64_t size() const { return last - first; }
};

/// What one thread has while it runs its part of a step.
struct Context {
  const Kernels& kernels;
  float* const* buffers;
  /// This thread's own, of at least Step::scratch floats.
  float* scratch;
  int part, parts;

  float* at(const View& view) const { return buffers[view.buffer] + view.offset; }
  /// This thread's share of `count` items.
  Range share(int64_t count) const { return {count * part / parts, count * (part + 1) / parts}; }
};

struct Step {
  StepInfo info;
  std::function<void(const Context&)> run;
  /// Roughly how many cycles it takes, which decides how many threads share it; 0 for one.
  int64_t cycles = 0;
  int64_t scratch = 0;
  /// Set where the step completes the layer that it is named after.
  std::optional<View> result;
};

struct Buffer {
  enum Kind { kArena, kConstant, kInput, kOutput };
  Kind kind = kArena;
  int64_t size = 0;
  /// Its offset in the arena, or which input or output it is.
  int64_t place = 0;
  float* constant = nullptr;
};

}  // namespace refcnn::fast

namespace refcnn {

struct Program {
  const fast::Kernels* kernels;
  fast::FloatStore weights;
  std::vector<fast::Buffer> buffers;
  std::vector<fast::Step> steps;
  std::vector<std::pair<std::string, fast::View>> inputs;
  int64_t arena_floats = 0;
  /// How often the steps run, each time on the next sample of every input and output.
  int64_t samples = 1;
};

}  // namespace refcnn
