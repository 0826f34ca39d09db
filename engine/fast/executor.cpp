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
  std::vector<std::byte*> buffers;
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
    const int64_t bytes = program->arena_bytes + scratch_floats * threads * int64_t{sizeof(float)};
    auto* arena = memory.allocate<std::byte>(bytes);
    std::fill_n(arena, bytes, std::byte{0});
    memory.prefer_huge_pages();
    scratch = reinterpret_cast<float*>(arena + program->arena_bytes);
    for (const Buffer& buffer : program->buffers) {
      if (buffer.kind == Buffer::kInput || buffer.kind == Buffer::kOutput) {
        external_buffers.push_back(buffers.size());
      }
      buffers.push_back(buffer.kind == Buffer::kArena ? arena + buffer.place : buffer.constant);
    }
  }

  void run_step(const Step& step) {
    // Below this, moving the data to another core takes longer than the work saved.
    constexpr int64_t kCyclesForEachThread = 8000;
    const int64_t wanted = sharing == Sharing::kEveryStep && step.cost.cycles > 0
                               ? workers.threads()
                               : step.cost.cycles / kCyclesForEachThread;
    const auto parts = static_cast<int>(std::clamp<int64_t>(wanted, 1, workers.threads()));
    workers.run(parts, [&](int part) {
      step.run({.kernels = *program->kernels,
                .buffers = buffers.data(),
                .scratch = scratch + part * scratch_floats,
                .part = part,
                .parts = parts});
    });
  }

  /// Calls visit(index, step) for each step of each sample.
  template <class Visit>
  void each_step(Inputs inputs, Outputs outputs, const Visit& visit) {
    const fast::FloatMode mode;
    for (int64_t sample = 0; sample < program->samples; ++sample) {
      for (const size_t i : external_buffers) {
        const Buffer& buffer = program->buffers[i];
        // No step writes to an input.
        void* first = buffer.kind == Buffer::kInput ? const_cast<void*>(inputs[buffer.place])
                                                    : outputs[buffer.place];
        buffers[i] = static_cast<std::byte*>(first) + sample * buffer.bytes;
      }
      for (size_t i = 0; i < program->steps.size(); ++i) visit(i, program->steps[i]);
    }
  }

  Tensor snapshot(const fast::View& view) const {
    const std::byte* first = buffers[view.buffer] + view.offset * view.element_size();
    return {view.dtype, view.shape,
            gather_strided(first, view.element_size(), view.shape, view.strides)};
  }
};

Executor::Executor(const Plan& plan, int threads, Sharing sharing)
    : state_(std::make_unique<State>(plan.program_, threads, sharing)) {}

Executor::~Executor() = default;

void Executor::run(Inputs inputs, Outputs outputs) {
  state_->each_step(inputs, outputs, [&](size_t, const Step& step) { state_->run_step(step); });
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
