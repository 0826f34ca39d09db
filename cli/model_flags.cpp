#include "model_flags.hpp"

#include <algorithm>

#include "console.hpp"
#include "loaders/file_writer.hpp"

namespace refcnn::cli {
namespace {

void add_group(std::vector<Argument>& arguments, const std::string& group,
               std::vector<Argument> added) {
  for (Argument& argument : added) {
    argument.group = group;
    arguments.push_back(std::move(argument));
  }
}

}  // namespace

void ModelFlags::declare_model(std::vector<Argument>& arguments) {
  const Passed value{&flags_}, repeated{&flags_, Passed::kRepeated};
  add_group(arguments, "The model",
            {{"--graph", value, "FILE.json", "A description of the checkpoint's layers"},
             {"--arch", value, "NAME", "The architecture of a bare state dict"},
             {"--weights-key", value, "KEY", "Which set of weights, such as state_dict_ema"},
             {"--input-shape", repeated, "1x3x224x224", "Repeat it for each input"},
             {"--rounding",
              value,
              "",
              "How a quantized model rescales, in place of its own way",
              {"double", "double-up", "single", "float32", "float64"}}});
  add_group(arguments, "A file with no header",
            {{"--raw", value, "TYPE", "Bare numbers, such as float32 or float64"},
             {"--layout", value, "weight:2x2,bias:2", "The tensors in a --raw file"},
             {"--format", value, "", "A format that content cannot reveal", {"tensor-map"}}});
}

void ModelFlags::declare_running(std::vector<Argument>& arguments) {
  const Passed value{&flags_};
  add_group(arguments, "Running",
            {{"--backend", value, "", "float32 (the default) or float64", {"fast", "reference"}},
             {"--isa", value, "NAME", "An instruction set in place of the best, such as avx2"}});
  declare_threads(arguments);
}

void ModelFlags::declare_threads(std::vector<Argument>& arguments) {
  add_group(arguments, "Running",
            {{"--threads", Passed{&flags_}, "N", "1 by default; 0 is one for each core"}});
}

void ModelFlags::declare_picture(std::vector<Argument>& arguments) {
  const Passed value{&flags_}, on{&flags_, Passed::kSwitch};
  add_group(arguments, "A picture (these override the model's own settings)",
            {{"--resize", value, "N|HxW", "The shorter side, or height and width"},
             {"--crop", value, "N|HxW", "A centre crop"},
             {"--interpolation", value, "", "", {"nearest", "bilinear", "bicubic", "area"}},
             {"--resizer", value, "", "Whose filters to follow", {"pillow", "opencv"}},
             {"--letterbox", on, "", "Fit the whole picture into the input, and centre it"},
             {"--fill", value, "N", "The byte around a letterboxed picture; 114 by default"},
             {"--bgr", on, "", "The model takes blue first"},
             {"--scale", value, "X", "The factor on 8-bit values; 1/255 by default"},
             {"--mean", value, "R,G,B", "Subtracted after scaling"},
             {"--mean-file", value, "FILE", "A CxHxW mean picture, in place of --mean"},
             {"--std", value, "R,G,B", "Divides after the mean is subtracted"},
             {"--no-exif", on, "", "Ignore the EXIF orientation"}});
}

void ModelFlags::declare_labels(std::vector<Argument>& arguments) {
  arguments.push_back({"--labels", Passed{&flags_}, "FILE",
                       "Class names, one to a line or as JSON; or the word imagenet"});
}

void ModelFlags::declare_layers(std::vector<Argument>& arguments) {
  arguments.push_back({"--layer", Passed{&flags_, Passed::kRepeated}, "NAME",
                       "An output or any layer, in place of the outputs; may be repeated"});
}

void ModelFlags::declare_task(std::vector<Argument>& arguments) {
  const Passed value{&flags_}, on{&flags_, Passed::kSwitch};
  add_group(arguments, "Boxes and masks (these override the model's own task)",
            {{"--detect",
              value,
              "",
              "How the model gives its boxes",
              {"yolov8", "yolov5", "ssd", "none"}},
             {"--confidence", value, "P", "The score that a box must beat; 0.25 by default"},
             {"--iou", value, "P", "The most that boxes of one class may overlap; 0.45 by default"},
             {"--segment", on, "", "Give each pixel's best class"}});
}

Model ModelFlags::open(const std::filesystem::path& path) const {
  const Model model(path, options());
  note_how_it_was_opened(model);
  return model;
}

void note_how_it_was_opened(const Model& model, const std::string& prefix) {
  for (const std::string& text : model.notes()) {
    if (std::ranges::count(model.picture_notes(), text) == 0) note(prefix + text);
  }
}

void require_outputs(const Paths& outputs, Paths read) {
  read.insert(read.end(), {"/dev/stdin", "/dev/stdout", "/dev/stderr"});
  require_writable(outputs, read);
}

}  // namespace refcnn::cli
