// Numbering the samples in pictures, folders and tensors, and reading them one at a time.
#pragma once

#include "refcnn/quantize.hpp"

namespace refcnn {

class CalibrationSet {
 public:
  /// Both must outlive it.
  CalibrationSet(const Model& model, const std::vector<CalibrationData>& data);

  std::size_t size() const { return size_; }
  /// How many samples one read() gives, which is 1 unless the model needs more.
  std::size_t batch() const;
  /// Ready for Model::run(). An error names the file.
  std::vector<Tensor> read(std::size_t index);

  /// Whether a tensor holds 8-bit pixels that nothing will scale as the model's settings ask.
  bool has_bytes_for_scaled_input() const { return has_bytes_for_scaled_input_; }
  std::vector<std::filesystem::path> files() const;
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  /// Files, or else data in memory, with something for each input.
  struct Source {
    std::vector<std::filesystem::path> files;
    const std::vector<InputData>* data = nullptr;
    std::size_t first_sample = 0;
  };

  void add(Source source);
  void add_folder(const std::filesystem::path& folder);
  const std::vector<InputData>& open(std::size_t source);
  std::size_t sample_count(const InputData& data, std::size_t input) const;
  Shape sample_shape(const Tensor& tensor, std::size_t input) const;

  const Model& model_;
  /// Whether the model takes a batch of one.
  bool takes_single_samples_;
  std::vector<Source> sources_;
  std::size_t size_ = 0;
  std::vector<std::string> notes_;
  std::optional<std::size_t> opened_source_;
  std::vector<Bytes> contents_;
  std::vector<InputData> opened_;
  bool met_picture_ = false, has_bytes_for_scaled_input_ = false;
};

}  // namespace refcnn
