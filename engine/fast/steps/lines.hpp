// Steps that work on whole lines of a tensor: softmax, reductions and the positions of extremes.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Gives `kernel` this thread's lines along `axis`, which is contiguous in both views.
void add_each_row(ProgramBuilder& builder, const View& in, const View& out, int64_t axis,
                  const std::string& name,
                  std::function<void(const Kernels&, const RowsCall&)> kernel);

void add_softmax(ProgramBuilder& builder, NodeId id);

/// For a Reduce or an ArgMax. Adds nothing, and returns false, for integers or fewer lines than
/// lanes.
bool add_across_lines(ProgramBuilder& builder, NodeId id, LinesCall::Function function,
                      const Shape& axes);

}  // namespace refcnn::fast
