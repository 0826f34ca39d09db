// The models that the tests of the public interface run.
#pragma once

#include "core/bytes.hpp"
#include "refcnn/model.hpp"
#include "support/support.hpp"

namespace refcnn::test {

inline std::filesystem::path sample(const std::string& name) {
  return source_path("samples/fashion-mnist/" + name);
}

inline Model sample_model(ModelOptions options = {}) {
  options.graph = sample("model.json");
  return Model(sample("model.pth"), options);
}

/// A model with no weights, from the contents of a description's lists.
inline Model described(const std::string& inputs, const std::string& layers,
                       const ModelOptions& options = {}) {
  const std::string text =
      R"({"refcnn": 1, "inputs": [)" + inputs + R"(], "layers": [)" + layers + "]}";
  return Model(own_bytes(std::vector(text.begin(), text.end())), options);
}

}  // namespace refcnn::test
