// A graph has no complex numbers, but a spectrogram passes through them.
#pragma once

#include "models/pt2/program.hpp"

namespace refcnn {

/// Rewrites the program so that each complex tensor is two real ones. An operator for which that
/// cannot be done gets a name that no importer has.
void split_complex_tensors(FxProgram& program);

}  // namespace refcnn
