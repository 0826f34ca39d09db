// Telling people what they have, when it is not what they think.
#pragma once

#include "refcnn/tensor.hpp"

namespace refcnn {

/// Throws for what a failed download leaves: nothing, a Git LFS pointer or a web page.
void refuse_failed_download(const Bytes& content);

/// Names the format where it is a known one that cannot be read.
[[noreturn]] void fail_on_unknown_format(const Bytes& content);

}  // namespace refcnn
