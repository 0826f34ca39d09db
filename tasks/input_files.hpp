// Reading a run's inputs from files that the caller opens.
#pragma once

#include <functional>

#include "refcnn/inputs.hpp"

namespace refcnn {

/// As load_inputs(), with each file's content from `open`.
std::vector<InputData> read_inputs(const Model& model,
                                   const std::vector<std::filesystem::path>& files,
                                   const std::function<Bytes(const std::filesystem::path&)>& open,
                                   std::vector<std::string>* notes);

}  // namespace refcnn
