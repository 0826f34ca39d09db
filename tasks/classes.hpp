// Telling which outputs are scores of classes, and how likely those make each class.
#pragma once

#include "models/network.hpp"
#include "tasks/score_kind.hpp"

namespace refcnn {

/// The number of classes where the output of that index, whose shape is `shape` in this run, has a
/// score for each class of each sample. Otherwise 0.
int64_t class_count(const Network& network, const Graph& graph, size_t output, const Shape& shape);

/// Throws where no output, at its shape in `shapes`, has a class for each label. A task's labels
/// pass.
void require_fitting_labels(const Network& network, const Graph& graph,
                            const std::vector<Shape>& shapes);

/// Throws where a file with this network would refuse every input for its labels or its task.
void require_fit_to_ship(const Network& network);

std::vector<double> probabilities_of(std::span<const double> scores, ScoreKind kind);

}  // namespace refcnn
