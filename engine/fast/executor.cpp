#include <algorithm>
#include <chrono>

#include "core/strided.hpp"
#include "fast/float_mode.hpp"
#include "fast/program.hpp"
#include "fast/workers.hpp"

namespace refcnn {

using fast::Buffer;
using fast::Program;
using fast::Step;

struct Executor::State {
  std::shared_ptr<const Program> program;
  fast::Store memory;
  /// Where each buffer lies, for each sample that runs at the same time.
  std::vector<std::vector<std::byte*>> buffer_sets;
  std::vector<size_t> external_buffers;
  float* scratch = nullptr;
  int64_t scratch_floats = 0;
  fast::Workers workers;
  Sharing sharing;

  State(std::shared_ptr<const Program> shared, int threads, Sharing how)
      : program(std::move(shared)), workers(threads), sharing(how) {
    for (const Step& step : program->steps)
      scratch_floats = std::max(scratch_floats, step.cost.scratch);
    scratch_floats = round_up(scratch_floats, 2 * fast::kLine);
    // The steps of a larger sample are long enough to be shared as well.
    constexpr int64_t kLargestOwnArena = 64 << 20;
    buffer_sets.resize(
        program->samples >= threads && program->arena_bytes <= kLargestOwnArena ? threads : 1);
    const int64_t arenas = program->arena_bytes * std::ssize(buffer_sets);
    const int64_t bytes = arenas + scratch_floats * threads * int64_t{sizeof(float)};
    auto* arena = memory.allocate<std::byte>(bytes);
    std::fill_n(arena, bytes, std::byte{0});
    memory.prefer_huge_pages();
    scratch = reinterpret_cast<float*>(arena + arenas);
    for (std::vector<std::byte*>& buffers : buffer_sets) {
      for (const Buffer& buffer : program->buffers)
        buffers.push_back(buffer.kind == Buffer::kArena ? arena + buffer.place : buffer.constant);
      arena += program->arena_bytes;
    }
    for (size_t i = 0; i < program->buffers.size(); ++i) {
      const Buffer::Kind kind = program->buffers[i].kind;
      if (kind == Buffer::kInput || kind == Buffer::kOutput) external_buffers.push_back(i);
    }
  }

  void run_part(const Step& step, int set, int thread, int part, int parts) const {
    step.run({.kernels = *program->kernels,
              .buffers = buffer_sets[set].data(),
              .scratch = scratch + thread * scratch_floats,
              .part = part,
              .parts = parts});
  }

  void run_step(const Step& step) {
    // Below this, moving the data to another core takes longer than the work saved.
    constexpr int64_t kCyclesForEachThread = 8000;
    // Parts repeat some work at their edges, so only a long step has several for each thread.
    constexpr int64_t kCyclesForEachPart = 600'000, kMostPartsEach = 4;
    const bool always = sharing == Sharing::kEveryStep && step.cost.cycles > 0;
    const int64_t wanted = always ? workers.threads() : step.cost.cycles / kCyclesForEachThread;
    int threads = int(std::clamp<int64_t>(wanted, 1, workers.threads()));
    if (threads > 1 && !always && workers.are_crowded()) threads = 1;
    const int64_t worthwhile =
        std::min(step.cost.cycles / kCyclesForEachPart, step.cost.most_parts);
    const int64_t each = std::clamp<int64_t>(worthwhile / threads, 1, kMostPartsEach);
    const int parts = threads > 1 ? threads * int(each) : 1;
    workers.run(threads, parts,
                [&](int thread, int64_t part) { run_part(step, 0, thread, int(part), parts); });
  }

  void point_at(int64_t sample, int set, Inputs inputs, Outputs outputs) {
    for (const size_t i : external_buffers) {
      const Buffer& buffer = program->buffers[i];
      // No step writes to an input.
      void* first = buffer.kind == Buffer::kInput ? const_cast<void*>(inputs[buffer.place])
                                                  : outputs[buffer.place];
      buffer_sets[set][i] = static_cast<std::byte*>(first) + sample * buffer.bytes;
    }
  }

  /// Gives each thread whole samples, and returns how many those were.
  int64_t run_side_by_side(Inputs inputs, Outputs outputs) {
    if (buffer_sets.size() == 1) return 0;
    const fast::FloatMode mode;
    const int64_t count = program->samples - program->samples % workers.threads();
    workers.run(workers.threads(), count, [&](int thread, int64_t sample) {
      point_at(sample, thread, inputs, outputs);
      for (const Step& step : program->steps) run_part(step, thread, thread, 0, 1);
    });
    return count;
  }

  /// Calls visit(index, step) for each step of each sample from `first` on.
  template <class Visit>
  void each_step(Inputs inputs, Outputs outputs, const Visit& visit, int64_t first = 0) {
    const fast::FloatMode mode;
    for (int64_t sample = first; sample < program->samples; ++sample) {
      point_at(sample, 0, inputs, outputs);
      for (size_t i = 0; i < program->steps.size(); ++i) visit(i, program->steps[i]);
    }
  }

  Tensor snapshot(const fast::View& view) const {
    const std::byte* first = buffer_sets[0][view.buffer] + view.offset * view.element_size();
    return {view.dtype, view.shape,
            gather_strided(first, view.element_size(), view.shape, view.strides)};
  }
};

Executor::Executor(const Plan& plan, int threads, Sharing sharing)
    : state_(std::make_unique<State>(plan.program_, threads, sharing)) {}

Executor::~Executor() = default;

void Executor::run(Inputs inputs, Outputs outputs) {
  state_->each_step(
      inputs, outputs, [&](size_t, const Step& step) { state_->run_step(step); },
      state_->run_side_by_side(inputs, outputs));
}

void Executor::profile(Inputs inputs, Outputs outputs, std::span<double> seconds) {
  state_->each_step(inputs, outputs, [&](size_t index, const Step& step) {
    const auto start = std::chrono::steady_clock::now();
    state_->run_step(step);
    seconds[index] +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

void Executor::trace(Inputs inputs, Outputs outputs, const StepObserver& observe) {
  state_->each_step(inputs, outputs, [&](size_t index, const Step& step) {
    if (index == 0) {
      for (const auto& [name, view] : state_->program->inputs)
        observe(name, state_->snapshot(view));
    }
    state_->run_step(step);
    if (step.result) observe(step.layer, state_->snapshot(*step.result));
  });
}

}  // namespace refcnn
