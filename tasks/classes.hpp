// Telling which outputs are scores of classes, and how likely those make each class.
#pragma once

#include "models/network.hpp"
#include "tasks/score_kind.hpp"

namespace refcnn {

/// The number of classes where the output of that index, whose shape is `shape` in this run, has a
/// score for each class of each sample. Otherwise 0.
int64_t class_count(const Network& network, const Graph& graph, size_t output, const Shape& shape);

std::vector<double> probabilities_of(std::span<const double> scores, ScoreKind kind);

}  // namespace refcnn
