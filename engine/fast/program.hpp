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
  std::byte* const* buffers;
  /// This thread's own, of at least Cost::scratch floats.
  float* scratch;
  int part, parts;

  /// T has the size of the view's elements.
  template <class T = float>
  T* at(const View& view) const {
    return reinterpret_cast<T*>(buffers[view.buffer]) + view.offset;
  }
  std::byte* bytes_at(const View& view) const {
    return buffers[view.buffer] + view.offset * view.element_size();
  }
  /// This thread's share of `count` items.
  Range share(int64_t count) const { return {count * part / parts, count * (part + 1) / parts}; }
};

/// What a step does. The lifetimes of buffers follow from what it says that it reads and writes.
template <class T>
concept Work = requires(const T& work, const Context& context) {
  { work.reads() } -> std::same_as<Views>;
  { work.writes() } -> std::same_as<Views>;
  work(context);
};

struct Cost {
  /// What a profile calls the step's method.
  std::string kernel;
  int64_t flops = 0;
  /// Roughly how many cycles it takes, which decides how many threads share it; 0 for one.
  int64_t cycles = 0;
  /// Floats that each thread needs.
  int64_t scratch = 0;
  /// More parts than these would repeat too much work. Each thread gets one all the same.
  int64_t most_parts = INT64_MAX;
};

struct Step {
  /// The last layer that it computes.
  std::string layer;
  Cost cost;
  std::function<void(const Context&)> run;
  /// Set where the step completes that layer.
  std::optional<View> result;
};

struct Buffer {
  enum Kind { kArena, kConstant, kInput, kOutput };
  Kind kind = kArena;
  int64_t bytes = 0;
  /// Its offset in the arena in bytes, or which input or output it is.
  int64_t place = 0;
  std::byte* constant = nullptr;
};

struct Program {
  const Kernels* kernels;
  /// Its own constants and packed weights come first, and then those of other plans that it uses.
  std::vector<std::shared_ptr<Store>> stores;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<std::pair<std::string, View>> inputs;
  int64_t arena_bytes = 0;
  /// How often the steps run, each time on the next sample of every input and output.
  int64_t samples = 1;
};

}  // namespace refcnn::fast
