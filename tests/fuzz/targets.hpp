// One entry point for each parser, shared by the fuzzer and by the test that replays its finds.
#pragma once

#include <span>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn::fuzz {

struct Target {
  std::string_view name;
  void (*parse)(const Bytes&);
};

std::span<const Target> targets();

/// refcnn::Error is the right answer to bad input, and is the only exception that is caught.
void run(const Target& target, std::span<const std::byte> input);

}  // namespace refcnn::fuzz
