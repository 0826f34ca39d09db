// The options that several commands share, and opening the model that they name.
#pragma once

#include "command.hpp"

namespace refcnn::cli {

using Paths = std::vector<std::filesystem::path>;

class ModelFlags {
 public:
  /// Declares the options for a model and for a file with no header.
  void declare_model(std::vector<Argument>& arguments);
  void declare_running(std::vector<Argument>& arguments);
  /// Only the one of those that does not change a result.
  void declare_threads(std::vector<Argument>& arguments);
  void declare_picture(std::vector<Argument>& arguments);
  void declare_labels(std::vector<Argument>& arguments);
  void declare_layers(std::vector<Argument>& arguments);
  void declare_task(std::vector<Argument>& arguments);

  ModelOptions options() const { return parsed<ModelOptions>(flags_); }

  /// Prints the model's notes too.
  Model open(const std::filesystem::path& path) const;

 private:
  TextOptions flags_;
};

/// Prints the model's notes, but for those that only matter to a picture.
void note_how_it_was_opened(const Model& model, const std::string& prefix = {});

/// Throws unless each output can be written without losing another, one of `read`, or what the
/// command prints.
void require_outputs(const Paths& outputs, Paths read);

}  // namespace refcnn::cli
