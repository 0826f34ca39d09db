#include <algorithm>
#include <set>

#include "console.hpp"
#include "core/side_by_side.hpp"
#include "core/text.hpp"
#include "loaders/pictures.hpp"
#include "loaders/save.hpp"
#include "model_flags.hpp"
#include "refcnn/inputs.hpp"
#include "results.hpp"

namespace refcnn::cli {
namespace {

struct RunFlags : ModelFlags {
  std::filesystem::path model, output, trace;
  Paths inputs;
  int top = 5;
  bool json = false, csv = false;
};

/// What a thread made of the files of one run.
struct Attempt {
  std::vector<InputData> data;
  std::vector<std::string> notes;
  std::vector<Tensor> outputs;
  std::exception_ptr failure;
  /// Whether the failure may be the input's fault, and not the model's.
  bool blames_input = true;
};

/// Runs a model on each of the command's inputs, and gathers what is to be printed and written.
class Runs {
 public:
  explicit Runs(const RunFlags& flags)
      : flags_(flags), model_(flags.open(flags.model)), extension_(extension_of(flags.output)) {
    find_jobs();
    check_outputs();
    // A thread gains more from files of its own than from a share of each layer.
    if (std::ssize(jobs_) >= model_.threads()) {
      threads_ = model_.threads();
      model_ = model_.on_one_thread();
    }
  }

  ExitStatus run() {
    Progress progress(jobs_.size());
    const bool prints_text = flags_.output.empty() && !flags_.json && !flags_.csv;
    std::vector<Attempt> attempts(jobs_.size());
    const auto take = [&](size_t i) {
      const Result& result = results_.emplace_back(
          concluded(path_text(jobs_[i][0]), std::exchange(attempts[i], {}), progress));
      if (prints_text && result.error.empty()) {
        progress.clear();
        print(result_text(result));
        if (output_failed()) return false;
      }
      progress.advance();
      return true;
    };
    side_by_side(
        jobs_.size(), threads_, [&](size_t i) { attempts[i] = attempt(jobs_[i]); }, take);
    progress.clear();

    if (flags_.json) print(results_json(results_));
    if (flags_.csv) print(results_csv(results_, model_.task()));
    const auto has_failed = [](const Result& result) { return !result.error.empty(); };
    const auto failures = std::ranges::count_if(results_, has_failed);
    if (failures < std::ssize(results_)) write_outputs();
    if (failures > 0)
      report_error(fmt::format("{} of {} inputs failed", failures, results_.size()));
    return failures > 0 ? kBadInput : kDone;
  }

 private:
  bool writes_table() const { return extension_ == ".csv" || extension_ == ".json"; }
  bool writes_tensors() const { return !flags_.output.empty() && !writes_table(); }

  void find_jobs() {
    if (model_.inputs().size() > 1 && flags_.inputs.size() == model_.inputs().size()) {
      jobs_.push_back(flags_.inputs);
      return;
    }
    std::set<std::filesystem::path> seen;
    for (const std::filesystem::path& input : flags_.inputs) {
      std::error_code error;
      for (const auto& file :
           std::filesystem::is_directory(input, error) ? files_in(input) : Paths{input}) {
        if (seen.insert(file).second) jobs_.push_back({file});
      }
    }
  }

  Paths files_in(const std::filesystem::path& path) {
    const std::string folder = path_text(path);
    FoundPictures found = find_inputs(path);
    if (found.files.empty() && found.failures.empty()) {
      found.failures.emplace_back("the folder holds no pictures or tensor files", folder);
    }
    if (found.files.empty() && flags_.inputs.size() == 1) throw Error(found.failures.front());
    for (const Error& failure : found.failures) results_.push_back(failed(failure.file(), failure));
    if (found.skipped > 0) {
      note(fmt::format("{}: skipped {} other files", folder, found.skipped));
    }
    return std::move(found.files);
  }

  void check_outputs() const {
    if (jobs_.size() > 1 &&
        (extension_ == ".png" || extension_ == ".npy" || !flags_.trace.empty())) {
      fail("--trace, and -o with a .png or .npy, take one input, but there are {}", jobs_.size());
    }
    try {
      if (writes_tensors() && extension_ != ".png") output_format(flags_.output, {});
    } catch (const Error& error) {
      throw Error(error.cause() + "; or .png for a picture, or .csv for a table", error.file());
    }
    if (!flags_.trace.empty()) output_format(flags_.trace, {});
    Paths outputs = {flags_.output, flags_.trace};
    std::erase(outputs, std::filesystem::path());
    Paths read = model_.files();
    for (const Paths& files : jobs_) read.insert(read.end(), files.begin(), files.end());
    require_outputs(outputs, read);
  }

  static Result failed(const std::string& input, const Error& error) {
    report_error(input + ": " + error.cause());
    return {input, {}, with_flags(error.cause())};
  }

  /// Runs on any thread. A trace is of one input only.
  Attempt attempt(const Paths& files) {
    Attempt made;
    try {
      made.data = load_inputs(model_, files, &made.notes);
      const std::vector<Tensor> inputs = fitted(path_text(files[0]), made.data);
      made.blames_input =
          !std::ranges::equal(inputs, model_.inputs(), {}, &Tensor::shape, &TensorInfo::shape);
      made.outputs = flags_.trace.empty() ? model_.run(inputs) : model_.trace(inputs, layers_);
      made.blames_input = false;
    } catch (...) {
      made.failure = std::current_exception();
    }
    return made;
  }

  /// A fault of one input among several is recorded. A fault of the model ends the command.
  Result concluded(const std::string& name, const Attempt& made, Progress& progress) {
    show_notes(made, progress);
    try {
      if (made.failure) std::rethrow_exception(made.failure);
      return model_.task().kind ? places_in(name, made.data[0], made.outputs)
                                : result_of(name, made.outputs);
    } catch (const Error& error) {
      if (!made.blames_input || (jobs_.size() == 1 && results_.empty())) throw;
      progress.clear();
      return failed(name, error);
    } catch (const std::bad_alloc&) {
      progress.clear();
      return failed(name, Error("it is too large for the memory"));
    }
  }

  void show_notes(const Attempt& made, Progress& progress) {
    std::vector<std::string> notes = made.notes;
    const auto is_image = [](const InputData& input) {
      return std::holds_alternative<Image>(input);
    };
    if (std::ranges::any_of(made.data, is_image))
      notes.insert(notes.end(), model_.picture_notes().begin(), model_.picture_notes().end());
    for (const std::string& text : notes) {
      if (!shown_notes_.insert(text).second) continue;
      progress.clear();
      note(text);
    }
  }

  std::vector<Tensor> fitted(const std::string& name, const std::vector<InputData>& data) const {
    return in_file(name, [&] {
      std::vector<Tensor> inputs = fit_inputs(model_, data);
      std::vector<Shape> shapes(inputs.size());
      std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
      model_.outputs(shapes);  // Throws for a size that the model does not take.
      return inputs;
    });
  }

  Result result_of(const std::string& name, const std::vector<Tensor>& outputs) {
    Result result{name, summarize(model_, outputs, {flags_.top})};
    if (extension_ == ".csv" && std::ranges::none_of(result.outputs, fits_csv)) {
      fail(
          "a table holds classes or single numbers, which this model does not give: write its "
          "outputs to a tensor file, such as -o outputs.npz");
    }
    for (const OutputSummary& output : result.outputs) {
      const bool is_left_out = (flags_.csv || extension_ == ".csv") && !fits_csv(output);
      if (is_left_out && left_out_.insert(output.name).second) {
        note(fmt::format("the table lacks the values of '{}'; -o outputs.npz would keep them",
                         output.name));
      }
    }
    keep_outputs(result, outputs);
    return result;
  }

  /// Boxes or a mask.
  Result places_in(const std::string& name, const InputData& input,
                   const std::vector<Tensor>& outputs) {
    const Image* picture = std::get_if<Image>(&input);
    const bool draws = extension_ == ".png";
    if (draws && picture == nullptr)
      fail("{} is a tensor, and results are drawn on a picture", name);
    Result result{name, summarize(model_, outputs)};
    const Framing framing = framing_of(model_, input);
    if (model_.task().detects()) {
      result.detections = detections_in(model_, outputs, framing);
      if (draws) drawing_ = drawn(picture->view(), *result.detections);
      keep_outputs(result, outputs);
      return result;
    }
    const Segmentation found = segmentation_in(model_, outputs, framing);
    result.regions = found.regions;
    if (draws) drawing_ = drawn(picture->view(), found);
    if (writes_tensors())
      tensors_.add(jobs_.size() == 1 ? "classes" : printable(name), found.classes);
    return result;
  }

  void keep_outputs(const Result& result, const std::vector<Tensor>& outputs) {
    for (size_t i = 0; writes_tensors() && i < outputs.size(); ++i) {
      const std::string& output = result.outputs[i].name;
      // The keys of a tensor file must be UTF-8, which a file's name need not be.
      const std::string key = printable(result.input) + (outputs.size() > 1 ? ":" + output : "");
      tensors_.add(jobs_.size() == 1 ? output : key, outputs[i]);
    }
  }

  void write_outputs() const {
    FileSet files;
    if (!flags_.trace.empty()) write_checkpoint(files.add(flags_.trace), layers_);
    if (writes_table()) {
      files.add(flags_.output)
          .write(extension_ == ".csv" ? results_csv(results_, model_.task())
                                      : results_json(results_));
    } else if (drawing_) {
      files.add(flags_.output).write(encode_png(*drawing_));
    } else if (extension_ == ".png") {
      const OutputPicture picture = output_picture(model_, tensors_.begin()->tensor);
      for (const std::string& text : picture.notes) note(text);
      files.add(flags_.output).write(encode_png(picture.image));
    } else if (writes_tensors()) {
      write_checkpoint(files.add(flags_.output), tensors_);
    }
    files.commit();
  }

  const RunFlags& flags_;
  Model model_;
  /// How many files run at once.
  size_t threads_ = 1;
  const std::string extension_;
  /// The files of each run.
  std::vector<Paths> jobs_;
  std::vector<Result> results_;
  Checkpoint tensors_, layers_;
  std::optional<Image> drawing_;
  /// The outputs that a table cannot hold.
  std::set<std::string> left_out_;
  std::set<std::string> shown_notes_;
};

ExitStatus run(const RunFlags& flags) {
  if (flags.top < 1) fail("--top is {}, but must be 1 or more", flags.top);
  if (flags.json && flags.csv) fail("give --json or --csv, not both");
  return Runs(flags).run();
}

}  // namespace

Command run_command() {
  const auto flags = std::make_shared<RunFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or hub folder"},
      {"INPUT", &flags->inputs, "", "Pictures, tensor files, or folders of either"},
      {"-o,--output", &flags->output, "OUT",
       "The outputs as a tensor file, the results as .csv or .json, or a picture of them as .png"},
      {"--trace", &flags->trace, "OUT", "Every layer's output, as a tensor file"},
      {"--top", &flags->top, "K", "How many classes to show; 5 by default"},
      {"--json", &flags->json, "", "Print JSON"},
      {"--csv", &flags->csv, "", "Print CSV"}};
  flags->declare_labels(arguments);
  flags->declare_layers(arguments);
  flags->declare_task(arguments);
  flags->declare_model(arguments);
  flags->declare_running(arguments);
  flags->declare_picture(arguments);
  return {"run",
          "Run a model on pictures or tensors",
          {"refcnn run resnet18.a1_in1k/ cat.png --top 5",
           "refcnn run model.pth photos/ --graph model.json -o scores.csv",
           "refcnn run yolov8n.onnx street.jpg --detect yolov8 --letterbox -o boxes.png",
           "refcnn run net.pt2 input.npy -o outputs.npz --trace layers.npz"},
          arguments,
          [flags] { return run(*flags); }};
}

}  // namespace refcnn::cli
