// The archives that torch.export.save writes.
#pragma once

#include "loaders/zip.hpp"

namespace refcnn {

bool is_pt2(const Zip& zip);

/// Adds the program's state_dict() to `reading`.
void read_pt2(const Zip& zip, Reading& reading);

/// Adds its other tensors: plain attributes, literals and buffers that are not persistent.
void read_pt2_constants(const Zip& zip, Reading& reading);

/// The JSON of its graph.
Bytes read_pt2_program(const Zip& zip);

/// The type with this number in the exporter's ScalarType; throws where a Tensor cannot hold it.
DType pt2_dtype(int64_t code);

}  // namespace refcnn
