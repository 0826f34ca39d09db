#include "refcnn/evaluate.hpp"

#include <atomic>
#include <map>

#include "api/loaded_model.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/side_by_side.hpp"
#include "loaders/file.hpp"
#include "tasks/evaluation/classifier.hpp"
#include "tasks/evaluation/thumbnail.hpp"

namespace refcnn::evaluation {
namespace {

/// What became of one example.
struct Outcome {
  Example example;
  std::vector<Answer> answers, other_answers;
  std::optional<Error> failure;
  /// Whether it could be read, so that a failure may be the fault of the settings.
  bool was_read = false;
  std::vector<std::string> notes;
};

struct WrongAnswer {
  Example example;
  size_t sample;
  Answer answer;

  /// The order is total, so that it does not matter in which a folder lists its files.
  auto badness() const {
    return std::tie(answer.truth_probability, example.file, example.index, sample);
  }
};

struct Hits {
  int64_t first = 0, in_five = 0;

  void add(const Answer& answer) {
    first += answer.rank == 0 ? 1 : 0;
    in_five += answer.rank < 5 ? 1 : 0;
  }
};

std::string name_of(const Example& example, size_t sample) {
  if (!example.file.empty()) return path_text(example.file);
  return fmt::format("sample {}", example.index * example.truths.size() + sample);
}

bool is_folder(const std::variant<std::filesystem::path, Tensor>& samples) {
  std::error_code ignored;
  return samples.index() == 0 && std::filesystem::is_directory(std::get<0>(samples), ignored);
}

std::vector<CalibrationData> tensors_in(const LabelledData& data) {
  if (is_folder(data.samples)) return {};
  if (const auto* path = std::get_if<std::filesystem::path>(&data.samples)) return {*path};
  return {std::vector<InputData>{std::get<Tensor>(data.samples)}};
}

Tensor only_tensor_in(const std::filesystem::path& path) {
  const Checkpoint file = load_checkpoint(path);
  if (file.size() != 1) fail("it holds {} tensors, and not one of classes", file.size());
  return file.begin()->tensor;
}

class Evaluator {
 public:
  Evaluator(const Model& model, const LabelledData& data, const EvaluateOptions& options)
      : options_(options),
        threads_(model.threads()),
        tensors_(tensors_in(data)),
        classifier_(model, tensors_),
        set_(labelled_set(data)) {
    result_.notes = set_.notes;
    result_.failures = set_.failures;
    if (options.against) add_other(*options.against);
  }

  Evaluation run() {
    // So many that threads seldom wait for each other.
    constexpr size_t kExamplesForEachThread = 64;
    set_.for_each([&](Example example) {
      waiting_.push_back({std::move(example)});
      if (waiting_.size() == kExamplesForEachThread * threads_) score_waiting();
    });
    score_waiting();
    std::ranges::sort(result_.failures, {}, &Error::file);
    if (result_.samples == 0) {
      throw result_.failures.empty() ? Error("there are no samples") : result_.failures.front();
    }
    finish();
    return std::move(result_);
  }

 private:
  LabelledSet labelled_set(const LabelledData& data) const {
    const Classes& classes = classifier_.classes();
    const auto* truth_file = std::get_if<std::filesystem::path>(&data.truth);
    if (const CalibrationSet* tensors = classifier_.tensors()) {
      if (truth_file != nullptr && truth_file->empty())
        fail("give the samples' classes with {}", option::kTruth);
      LabelledSet set = in_file(truth_file != nullptr ? path_text(*truth_file) : "", [&] {
        return tensor_set(
            truth_file != nullptr ? only_tensor_in(*truth_file) : std::get<Tensor>(data.truth),
            tensors->size(), tensors->batch(), classes);
      });
      set.notes = tensors->notes();
      if (tensors->has_bytes_for_scaled_input()) {
        fail(
            "the samples are bytes, but the model takes pictures that are scaled: give them as "
            "picture files, or as the real numbers that the model takes");
      }
      return set;
    }
    const auto& folder = std::get<std::filesystem::path>(data.samples);
    if (truth_file == nullptr)
      fail("a folder's truth is a table of files and classes, and not a tensor");
    if (!truth_file->empty()) return table_set(folder, *truth_file, classes);
    return in_file(path_text(folder), [&] { return subfolder_set(folder, classes); });
  }

  void add_other(const Model& model) {
    within("the model to compare with", [&] { other_.emplace(model, tensors_); });
    const Classes &own = classifier_.classes(), &other = other_->classes();
    if (own.count != other.count)
      fail("the model has {} classes, but the one to compare with has {}", own.count, other.count);
    if (own.labels != other.labels && std::ranges::is_permutation(own.labels, other.labels)) {
      fail("the two models have their classes in different orders");
    }
    if (!tensors_.empty() && other_->tensors()->size() != set_.size)
      fail("the two models take batches of different sizes");
  }

  void score(Outcome& outcome) {
    const Example& example = outcome.example;
    try {
      const std::vector<InputData> inputs = classifier_.read(example, &outcome.notes);
      const bool is_picture = std::holds_alternative<Image>(inputs[0]);
      if (is_picture) met_picture_ = true;
      outcome.was_read = true;
      outcome.answers = classifier_.answers(inputs, example);
      if (!other_) return;
      within("the model to compare with", [&] {
        outcome.other_answers =
            other_->answers(is_picture ? inputs : other_->read(example), example);
      });
    } catch (const Error& error) {
      outcome.failure = Error(error.cause(), name_of(example, 0));
    } catch (const std::bad_alloc&) {
      outcome.failure = Error("it is too large for the memory", name_of(example, 0));
    }
  }

  void score_waiting() {
    const auto take = [&](size_t i) {
      count(waiting_[i]);
      ++done_;
      if (options_.progress) options_.progress(done_, std::max<size_t>(set_.size, done_));
      return true;
    };
    side_by_side(
        waiting_.size(), threads_, [&](size_t i) { score(waiting_[i]); }, take);
    // Where the model takes none of the first samples, it would take none of the rest.
    const auto misfit = std::ranges::find_if(waiting_, &Outcome::was_read);
    if (result_.samples == 0 && misfit != waiting_.end()) throw Error(*misfit->failure);
    waiting_.clear();
  }

  void add_note(const std::string& note) {
    if (std::ranges::count(result_.notes, note) == 0) result_.notes.push_back(note);
  }

  void count(const Outcome& outcome) {
    for (const std::string& note : outcome.notes) add_note(note);
    if (outcome.failure) return result_.failures.push_back(*outcome.failure);
    for (size_t i = 0; i < outcome.answers.size(); ++i) {
      const Answer& answer = outcome.answers[i];
      ++result_.samples;
      ++confusion_[{outcome.example.truths[i], answer.guess}];
      hits_.add(answer);
      if (answer.rank > 0) keep_if_among_worst({outcome.example, i, answer});
      if (!other_) continue;
      other_hits_.add(outcome.other_answers[i]);
      agreements_ += outcome.other_answers[i].guess == answer.guess ? 1 : 0;
    }
  }

  void keep_if_among_worst(const WrongAnswer& wrong) {
    const auto is_milder = [&](const WrongAnswer& kept) {
      return wrong.badness() < kept.badness();
    };
    worst_.insert(std::ranges::find_if(worst_, is_milder), wrong);
    if (worst_.size() > options_.mistakes) worst_.pop_back();
  }

  void finish() {
    const auto share = [&](int64_t part) { return double(part) / double(result_.samples); };
    result_.top1 = share(hits_.first);
    result_.top5 = share(hits_.in_five);
    if (other_)
      result_.against = {share(other_hits_.first), share(other_hits_.in_five), share(agreements_)};
    for (const auto& [cell, times] : confusion_)
      result_.confusion.push_back({cell.first, cell.second, times});
    const Classes& classes = classifier_.classes();
    result_.labels = classes.labels.empty() ? set_.class_names : classes.labels;
    while (std::ssize(result_.labels) < classes.count)
      result_.labels.push_back(std::to_string(result_.labels.size()));
    for (const auto& [example, sample, answer] : worst_) {
      result_.mistakes.push_back(
          {name_of(example, sample), example.truths[sample], answer.guess, answer.truth_probability,
           answer.guess_probability,
           thumbnail_of(classifier_.model(), classifier_.read(example)[0], sample)});
    }
    if (!met_picture_) return;
    for (const std::string& note : classifier_.model().picture_notes()) add_note(note);
    if (!other_) return;
    for (const std::string& note : other_->model().picture_notes()) {
      if (std::ranges::count(result_.notes, note) == 0)
        add_note("the model to compare with: " + note);
    }
  }

  const EvaluateOptions& options_;
  const size_t threads_;
  const std::vector<CalibrationData> tensors_;
  Classifier classifier_;
  std::optional<Classifier> other_;
  const LabelledSet set_;

  std::vector<Outcome> waiting_;
  size_t done_ = 0;
  std::atomic<bool> met_picture_ = false;

  Hits hits_, other_hits_;
  int64_t agreements_ = 0;
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion_;
  std::vector<WrongAnswer> worst_;
  Evaluation result_;
};

}  // namespace
}  // namespace refcnn::evaluation

namespace refcnn {

Evaluation evaluate(const Model& model, const LabelledData& data, const EvaluateOptions& options) {
  return evaluation::Evaluator(model, data, options).run();
}

}  // namespace refcnn
