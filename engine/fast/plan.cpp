#include "fast/plan.hpp"

#include "core/fail.hpp"

namespace refcnn {

struct Executor::State {};

Plan::Plan(const Graph&, const PlanOptions&) { fail("the fast back end is not built yet"); }
std::string Plan::isa() const { return {}; }
std::vector<StepInfo> Plan::steps() const { return {}; }
size_t Plan::arena_bytes() const { return 0; }
Executor::Executor(const Plan&, int) {}
Executor::~Executor() = default;
void Executor::run(Inputs, Outputs) {}
void Executor::profile(Inputs, Outputs, std::span<double>) {}
void Executor::trace(Inputs, Outputs, const StepObserver&) {}
std::vector<std::string> instruction_sets() { return {}; }
double measure_fma_limit(const std::string&) { return 0; }

}  // namespace refcnn
