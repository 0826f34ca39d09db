#include "fast/steps/filters.hpp"

#include <algorithm>

namespace refcnn::fast {

std::vector<Panel> Filters::panels(const Kernels& kernels) const {
  const int64_t group_outputs = outputs / groups;
  // A panel wider than a vector stays inside one group.
  const bool aligned = groups == 1 || group_outputs % kernels.lanes == 0;
  const int64_t span = aligned ? ceil_div(group_outputs, kernels.lanes) : 1;
  const int64_t count = std::max(ceil_div(span, kernels.most_vectors), span / kernels.best_vectors);
  std::vector<Panel> result;
  for (int64_t first = 0, i = 0; first < outputs; i = (i + 1) % count) {
    const auto vectors = static_cast<int>(span * (i + 1) / count - span * i / count);
    const int64_t last = std::min(first + int64_t{vectors} * kernels.lanes, outputs);
    const int64_t first_group = first / group_outputs;
    const int64_t panel_groups = (last - 1) / group_outputs + 1 - first_group;
    result.push_back({first, vectors, first_group * group_inputs, panel_groups * group_inputs});
    first = last;
  }
  return result;
}

void Filters::pack(const Panel& panel, int64_t lanes, float* packed) const {
  const int64_t width = panel.vectors * lanes;
  const int64_t count = std::min(width, outputs - panel.first_output);
  if (count < width || panel.inputs > group_inputs) {
    std::fill_n(packed, taps * panel.inputs * width, 0.0F);
  }
  // A transposition, in blocks whose source and target both stay in the first-level cache.
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < group_inputs; first += kBlock) {
    const int64_t block = std::min(kBlock, group_inputs - first);
    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t output = panel.first_output + lane;
      const int64_t input = output / (outputs / groups) * group_inputs - panel.first_input + first;
      const int64_t from = (output * group_inputs + first) * taps;
      const double factor = scale[output];
      for (int64_t tap = 0; tap < taps; ++tap) {
        float* to = packed + (tap * panel.inputs + input) * width + lane;
        for (int64_t c = 0; c < block; ++c) {
          to[c * width] = static_cast<float>(weight(from + c * taps + tap) * factor);
        }
      }
    }
  }
}

}  // namespace refcnn::fast
