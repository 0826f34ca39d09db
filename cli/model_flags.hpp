// The options that several commands share, and opening the model that they name.
#pragma once

#include <memory>

#include "api/loaded_model.hpp"
#include "command.hpp"

namespace refcnn::cli {

class ModelFlags {
 public:
  /// Declares the options for a model and for a file with no header.
  void declare_model(std::vector<Argument>& arguments);
  void declare_running(std::vector<Argument>& arguments);
  void declare_picture(std::vector<Argument>& arguments);

  ModelOptions options() const;
  ImageLoadOptions picture_options() const { return {.exif = !no_exif_}; }

  /// Prints the model's notes too.
  std::unique_ptr<LoadedModel> open(const std::string& path) const;

  /// A file that need not be a model.
  struct Opened {
    Checkpoint checkpoint;
    std::optional<Network> network;
    /// Why there is no network.
    std::string refusal;
  };
  Opened open_any(const std::string& path) const;

 private:
  std::string graph_, architecture_, weights_key_;
  std::vector<std::string> input_shapes_;
  std::string raw_, layout_, format_;
  std::string backend_ = "fast", isa_;
  int threads_ = 1;
  std::string resize_, crop_, interpolation_, scale_, mean_, std_, mean_file_;
  bool bgr_ = false, no_exif_ = false;
};

/// The tensors for a model's inputs from one picture, or from tensor files: one file for each
/// input in order, or one file that holds them by name.
std::vector<Tensor> read_inputs(const LoadedModel& model, const std::vector<std::string>& paths,
                                const ModelFlags& flags);

}  // namespace refcnn::cli
