// ONNX models as networks.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// `path` is empty for content from memory.
Network import_onnx(const Bytes& content, const std::filesystem::path& path,
                    const ModelOptions& options);

/// The operators that import_onnx() takes, in alphabetical order.
std::vector<std::string> onnx_operator_names();

}  // namespace refcnn
