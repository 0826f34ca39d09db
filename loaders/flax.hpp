// The MessagePack files of flax.serialization.
#pragma once

#include "loaders/reading.hpp"

namespace refcnn {

bool is_flax(const Bytes& content);
void read_flax(const Bytes& content, Reading& reading);

}  // namespace refcnn
