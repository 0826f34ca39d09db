// One layer of a description: an op's own fields, and PyTorch's spellings on top of them.
#pragma once

#include "models/description/attributes.hpp"
#include "models/description/description.hpp"

namespace refcnn {

/// Reads all but the layer's name, which `layer` has already.
void read_layer(Attributes& attributes, DescribedLayer& layer);

/// Every name that "op" may have.
std::vector<std::string> description_op_names();

}  // namespace refcnn
