#include <algorithm>
#include <cmath>
#include <set>

#include "console.hpp"
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "loaders/file_writer.hpp"
#include "loaders/pictures.hpp"
#include "model_flags.hpp"
#include "results.hpp"

namespace refcnn::cli {
namespace {

namespace fs = std::filesystem;

struct RunFlags : ModelFlags {
  std::string model, output, trace, labels;
  std::vector<std::string> inputs;
  int top = 5;
  bool json = false, csv = false;
};

/// A file that is named like a picture counts even if it is none, so that it is reported.
std::vector<std::string> pictures_in(const std::string& folder) {
  const std::set<std::string> extensions = {".png", ".jpg", ".jpeg", ".bmp",  ".gif",  ".ppm",
                                            ".pgm", ".tif", ".tiff", ".webp", ".heic", ".avif"};
  std::vector<std::string> paths;
  int others = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory() || entry.path().filename().string().starts_with('.')) continue;
    if (extensions.contains(extension_of(entry)) ||
        (entry.is_regular_file() && is_picture(read_file(entry)))) {
      paths.push_back(entry.path().string());
    } else {
      ++others;
    }
  }
  if (paths.empty()) throw Error("the folder holds no pictures", folder);
  if (others > 0) note(fmt::format("{}: skipped {} files that are not pictures", folder, others));
  std::sort(paths.begin(), paths.end());
  return paths;
}

/// The files of each run.
std::vector<std::vector<std::string>> jobs_of(const RunFlags& flags, size_t model_inputs) {
  if (model_inputs > 1 && flags.inputs.size() == model_inputs) return {flags.inputs};
  std::vector<std::vector<std::string>> jobs;
  std::set<std::string> seen;
  for (const std::string& input : flags.inputs) {
    for (const std::string& path :
         fs::is_directory(input) ? pictures_in(input) : std::vector{input}) {
      if (seen.insert(path).second) jobs.push_back({path});
    }
  }
  return jobs;
}

/// Values from 0 to 1 become 0 to 255; those of a model that takes 8-bit values stay as they are.
Image output_picture(const Tensor& output, const ImageSettings& settings) {
  const Shape& shape = output.shape();
  if (shape.size() != 4 || shape[0] != 1 ||
      (!is_channels_last(shape) && shape[1] != 1 && shape[1] != 3)) {
    fail("the output is {}, but a PNG needs 1x1xHxW or 1x3xHxW", shape_text(shape));
  }
  const Tensor pixels = is_channels_last(shape) ? output : permuted(output, {0, 2, 3, 1});
  const bool gray = pixels.shape()[3] == 1;
  Image image{
      {}, pixels.shape()[2], pixels.shape()[1], gray ? PixelFormat::kGray : PixelFormat::kRgb};
  const double white = settings.scale == 1.0 ? 255 : 1;
  int64_t clipped = 0;
  for (const double value : pixels.to_vector<double>()) {
    const double level = std::round(value / white * 255);
    if (!(level >= 0 && level <= 255)) ++clipped;
    image.pixels.push_back(static_cast<std::uint8_t>(level > 0 ? std::min(level, 255.0) : 0));
  }
  for (size_t i = 0; !gray && settings.bgr == true && i < image.pixels.size(); i += 3) {
    std::swap(image.pixels[i], image.pixels[i + 2]);
  }
  if (clipped > 0) note(fmt::format("{} values outside 0 to {} were clipped", clipped, white));
  return image;
}

void warn_of_default_scaling(const Network& network, const std::string& first_input) {
  if (network.inputs.size() != 1 || !fs::is_regular_file(first_input)) return;
  const ImageSettings& image = network.inputs[0].image;
  if (!image.scale && image.mean.empty() && image.std.empty() && !image.mean_image &&
      is_picture(read_file(first_input))) {
    note(
        "the model does not say how training prepared its pictures: they are scaled to 0-1 with "
        "no mean or deviation (see --scale, --mean and --std)");
  }
}

ExitStatus run(const RunFlags& flags) {
  if (flags.top < 1) fail("--top is {}, but must be 1 or more", flags.top);
  if (flags.json && flags.csv) fail("give --json or --csv, not both");
  const std::unique_ptr<LoadedModel> model = flags.open(flags.model);
  const Network& network = model->network();
  const std::vector<std::string> labels =
      flags.labels.empty() ? network.labels : read_labels(flags.labels);
  const auto jobs = jobs_of(flags, model->inputs().size());
  const std::string extension = extension_of(flags.output);
  const bool writes_table = extension == ".csv" || extension == ".json";
  const bool writes_tensors = !flags.output.empty() && !writes_table;
  if (jobs.size() > 1 && (extension == ".png" || extension == ".npy" || !flags.trace.empty())) {
    fail("--trace, and -o with a .png or .npy, take one input, but there are {}", jobs.size());
  }
  // A fault of the model is reported once, and not for every input.
  if (jobs.size() > 1) model->check();
  warn_of_default_scaling(network, jobs[0][0]);

  std::vector<Result> results;
  Checkpoint tensors;
  Checkpoint layers;
  size_t failures = 0;
  Progress progress(jobs.size());
  for (const std::vector<std::string>& paths : jobs) {
    std::vector<Tensor> inputs;
    std::shared_ptr<SizedModel> sized;
    try {
      inputs = read_inputs(*model, paths, flags);
      for (const Tensor& input : inputs) in_file(paths[0], [&] { return input.bytes(); });
      sized = model->sized_for(inputs);
    } catch (const Error& error) {
      if (jobs.size() == 1) throw;
      progress.clear();
      report_error(error.file() == paths[0] ? error.what() : paths[0] + ": " + error.cause());
      results.push_back({paths[0], {}, error.cause()});
      ++failures;
      progress.advance();
      continue;
    }
    const std::vector<Tensor> outputs =
        flags.trace.empty() ? sized->run(inputs, sized->backend()) : sized->trace(inputs, layers);
    results.push_back(summarize(paths[0], sized->graph(), outputs, labels, flags.top));
    for (size_t i = 0; writes_tensors && i < outputs.size(); ++i) {
      const std::string& name = sized->graph().outputs[i].name;
      tensors.add(jobs.size() == 1 ? name : paths[0] + (outputs.size() > 1 ? ":" + name : ""),
                  outputs[i]);
    }
    if (flags.output.empty() && !flags.json && !flags.csv) {
      progress.clear();
      print(result_text(results.back()));
    }
    progress.advance();
  }
  progress.clear();

  if (flags.json) print(results_json(results));
  if (flags.csv) print(results_csv(results));
  if (!flags.trace.empty()) save_checkpoint(flags.trace, layers);
  if (failures < jobs.size()) {
    if (writes_table) {
      write_file(flags.output, extension == ".csv" ? results_csv(results) : results_json(results));
    } else if (extension == ".png") {
      save_png(flags.output, output_picture(tensors.begin()->tensor, network.inputs[0].image));
    } else if (writes_tensors) {
      save_checkpoint(flags.output, tensors);
    }
  }
  if (failures > 0) report_error(fmt::format("{} of {} inputs failed", failures, jobs.size()));
  return failures > 0 ? kBadInput : kDone;
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"INPUT", &flags->inputs, "", "Pictures, folders of pictures, or tensor files"},
      {"-o,--output", &flags->output, "OUT",
       "The outputs as a tensor file or a .png, or the best classes as .csv or .json"},
      {"--trace", &flags->trace, "OUT", "Every layer's output, as a tensor file"},
      {"--top", &flags->top, "K", "How many classes to show; 5 by default"},
      {"--labels", &flags->labels, "FILE", "Class names, one to a line"},
      {"--json", &flags->json, "", "Print JSON"},
      {"--csv", &flags->csv, "", "Print CSV"}};
  flags->declare_model(arguments);
  flags->declare_running(arguments);
  flags->declare_picture(arguments);
  return {"run",
          "Run a model on pictures or tensors",
          {"refcnn run resnet18.a1_in1k/ cat.png --top 5",
           "refcnn run model.pth photos/ --graph model.json -o scores.csv",
           "refcnn run net.pt2 input.npy -o outputs.npz --trace layers.npz"},
          arguments,
          [flags] { return run(*flags); }};
}

}  // namespace refcnn::cli
