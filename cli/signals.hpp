// Keeping signals and closed streams from costing the user a file.
#pragma once

namespace refcnn::cli {

/// Call it first. An interrupt then removes unfinished files, and a failed write is an error that
/// lets the command finish its other outputs.
void guard_outputs();

/// Ends the process quietly, as a filter does, if the reader of its output has gone.
void end_if_pipe_closed();

}  // namespace refcnn::cli
