// From a detector's outputs to boxes.
#include "refcnn/detect.hpp"

#include <cmath>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "models/task.hpp"
#include "tasks/task_output.hpp"

namespace refcnn {
namespace {

constexpr double kUsualConfidence = 0.25, kUsualIou = 0.45;

/// A row of numbers for each box, in either order in memory.
class BoxRows {
 public:
  BoxRows(const Tensor& output, bool boxes_last)
      : count(output.shape()[boxes_last ? 2 : 1]),
        columns(output.shape()[boxes_last ? 1 : 2]),
        output_(output),
        values_(output_.values<float>()),
        boxes_last_(boxes_last) {}

  float at(int64_t box, int64_t column) const {
    return values_[boxes_last_ ? column * count + box : box * columns + column];
  }

  const int64_t count, columns;

 private:
  Tensor output_;
  std::span<const float> values_;
  bool boxes_last_;
};

/// Reads any kind of detector's outputs as boxes in the input's pixels.
class DetectorOutputs {
 public:
  DetectorOutputs(const Graph& graph, const std::vector<Tensor>& outputs, Task kind,
                  const Framing& framing)
      : kind_(kind),
        which_(task_outputs(graph, kind)),
        scores_(task_output(graph, outputs, which_.scores), kind == Task::kYoloV8),
        boxes_(kind == Task::kSsd ? BoxRows(task_output(graph, outputs, which_.boxes), false)
                                  : scores_),
        class_0_(kind == Task::kSsd      ? 0
                 : kind == Task::kYoloV8 ? 4
                                         : 5),
        first_class_(kind == Task::kSsd ? 1 : 0) {
    if (classes() <= first_class_ || boxes_.count != scores_.count || boxes_.columns < 4) {
      fail("the outputs do not have the model's shapes");
    }
    if (kind == Task::kSsd || has_unit_centres()) {
      unit_width_ = double(framing.input_width);
      unit_height_ = double(framing.input_height);
    }
  }

  int64_t classes() const { return scores_.columns - class_0_; }

  /// In the outputs' order, each with its best class.
  std::vector<Detection> over(float confidence) const {
    std::vector<Detection> found;
    for (int64_t box = 0; box < scores_.count; ++box) {
      int64_t best = first_class_;
      for (int64_t index = best + 1; index < classes(); ++index) {
        if (score_at(box, class_0_ + index) > scores_.at(box, class_0_ + best)) best = index;
      }
      const float objectness = kind_ == Task::kYoloV5 ? score_at(box, 4) : 1;
      const float score = score_at(box, class_0_ + best) * objectness;
      if (score > confidence) found.push_back({best, {}, score, corners(box)});
    }
    return found;
  }

 private:
  /// Anything else is a logit, or a coordinate that was read as a score.
  float score_at(int64_t box, int64_t column) const {
    constexpr float kQuantizationSlack = 0.05F;
    const float score = scores_.at(box, column);
    if (score >= -kQuantizationSlack && score <= 1 + kQuantizationSlack) return score;
    fail(
        "read as {}, the output has a score of {:g}, which is not from 0 to 1: the model is of "
        "another kind, or was exported without its last sigmoid or softmax",
        task_name(kind_), score);
  }

  /// YOLO's exports for TFLite divide by the input's size. Their boxes cover the whole input, so in
  /// pixels the centres could not all be this small.
  bool has_unit_centres() const {
    constexpr int64_t kFewestBoxes = 16;
    constexpr float kLargestUnitCentre = 2;
    for (int64_t box = 0; box < boxes_.count; ++box) {
      if (std::max(boxes_.at(box, 0), boxes_.at(box, 1)) > kLargestUnitCentre) return false;
    }
    return boxes_.count >= kFewestBoxes;
  }

  Box corners(int64_t box) const {
    const double x = boxes_.at(box, 0) * unit_width_, y = boxes_.at(box, 1) * unit_height_;
    const double across = boxes_.at(box, 2) * unit_width_, down = boxes_.at(box, 3) * unit_height_;
    if (!std::isfinite(x + y + across + down)) fail("the output has a box of infinite size");
    if (kind_ != Task::kSsd) return {x - across / 2, y - down / 2, x + across / 2, y + down / 2};
    constexpr double kFarOutside = 4;
    if (std::max(boxes_.at(box, 2), boxes_.at(box, 3)) > kFarOutside) {
      fail("ssd reads corners from 0 to 1, but a box ends at {:g}, {:g}", boxes_.at(box, 2),
           boxes_.at(box, 3));
    }
    return {x, y, across, down};
  }

  Task kind_;
  TaskOutputs which_;
  BoxRows scores_, boxes_;
  /// The column of class 0, and the first class that is not the background.
  int64_t class_0_, first_class_;
  /// The input's pixels in one unit of a coordinate.
  double unit_width_ = 1, unit_height_ = 1;
};

double area_of(const Box& box) {
  return std::max(box.right - box.left, 0.0) * std::max(box.bottom - box.top, 0.0);
}

bool overlap_exceeds(const Box& a, const Box& b, double iou) {
  const double shared = area_of({std::max(a.left, b.left), std::max(a.top, b.top),
                                 std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
  return shared > iou * (area_of(a) + area_of(b) - shared);
}

std::vector<Detection> without_overlaps(std::vector<Detection> found, int64_t classes, double iou) {
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  std::vector<std::vector<Box>> kept_by_class(classes);
  std::vector<Detection> kept;
  for (const Detection& detection : found) {
    std::vector<Box>& better = kept_by_class[detection.index];
    const auto hides_it = [&](const Box& box) { return overlap_exceeds(box, detection.box, iou); };
    if (std::ranges::any_of(better, hides_it)) continue;
    better.push_back(detection.box);
    kept.push_back(detection);
  }
  return kept;
}

Box in_picture(const Box& box, const Framing& framing) {
  const auto mapped = [](double at, double start, double end, int64_t side) {
    return std::clamp((at - start) * double(side) / (end - start), 0.0, double(side));
  };
  const Box& place = framing.place;
  return {mapped(box.left, place.left, place.right, framing.picture_width),
          mapped(box.top, place.top, place.bottom, framing.picture_height),
          mapped(box.right, place.left, place.right, framing.picture_width),
          mapped(box.bottom, place.top, place.bottom, framing.picture_height)};
}

}  // namespace

std::vector<Detection> detections_in(const Model& model, const std::vector<Tensor>& outputs,
                                     const Framing& framing) {
  const TaskSettings& task = model.task();
  if (!task.detects()) fail("say how the model gives its boxes, with {}", option::kDetect);
  require_pixels_in(framing);
  const std::shared_ptr<SizedModel> sized = state_of(model).any_size();
  require_fitting_task(state_of(model).network, sized->graph());
  const DetectorOutputs read(sized->graph(), outputs, *task.kind, framing);
  const std::vector<std::string>& labels = model.labels();
  // An SSD's labels may leave out the background.
  const int64_t unnamed = read.classes() - std::ssize(labels);
  if (!labels.empty() && unnamed != 0 && !(unnamed == 1 && task.kind == Task::kSsd))
    fail("the outputs do not have the model's shapes");
  std::vector<Detection> found =
      without_overlaps(read.over(float(task.confidence.value_or(kUsualConfidence))), read.classes(),
                       task.iou.value_or(kUsualIou));
  for (Detection& detection : found) {
    detection.box = in_picture(detection.box, framing);
    if (!labels.empty()) detection.label = labels[detection.index - unnamed];
  }
  return found;
}

std::vector<Detection> detect(const Model& model, const ImageView& picture) {
  const std::vector<Tensor> outputs = model.run({picture_for_run(model, picture, 0)});
  return detections_in(model, outputs, framing_of(model, picture));
}

}  // namespace refcnn
