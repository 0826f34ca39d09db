#pragma once

#include <stdexcept>
#include <string>

#include "refcnn/export.h"

namespace refcnn {

/// The one error that the library throws. what() reads "FILE: cause", or only the cause.
class REFCNN_API Error : public std::runtime_error {
 public:
  explicit Error(std::string cause, std::string file = {});

  /// What was found and what was expected, with the layer or key where there is one.
  const std::string& cause() const { return cause_; }
  /// The file at fault, or empty.
  const std::string& file() const { return file_; }

 private:
  std::string cause_;
  std::string file_;
};

}  // namespace refcnn
