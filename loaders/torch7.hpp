// What Torch7's torch.save writes, in binary or ASCII.
#pragma once

#include "loaders/reading.hpp"

namespace refcnn {

bool is_torch7(const Bytes& content);
void read_torch7(const Bytes& content, Reading& reading);

}  // namespace refcnn
