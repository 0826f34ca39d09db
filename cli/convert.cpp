#include "api/save.hpp"
#include "console.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "loaders/save.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct ConvertFlags : ModelFlags {
  std::string file, output, dtype, format, kernel_order;
  std::vector<std::string> only;
};

/// `*` stands for any text and `?` for one character.
bool matches(std::string_view glob, std::string_view name) {
  size_t g = 0;
  size_t star = glob.npos;
  for (size_t n = 0, resume = 0; n < name.size();) {
    if (g < glob.size() && glob[g] == '*') {
      star = g++;
      resume = n;
    } else if (g < glob.size() && (glob[g] == '?' || glob[g] == name[n])) {
      ++g;
      ++n;
    } else if (star != glob.npos) {
      g = star + 1;
      n = ++resume;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', g) == glob.npos;
}

Checkpoint selected(const Checkpoint& all, const ConvertFlags& flags) {
  const std::optional<DType> dtype = dtype_from_name(flags.dtype);
  Checkpoint chosen;
  chosen.metadata = all.metadata;
  for (const NamedTensor& entry : all) {
    bool wanted = flags.only.empty();
    for (const std::string& glob : flags.only) wanted |= matches(glob, entry.name);
    if (wanted) chosen.add(entry.name, dtype ? entry.tensor.cast(*dtype) : entry.tensor);
  }
  if (chosen.empty() && !flags.only.empty()) throw Error("no tensor matches --only", flags.file);
  if (flags.kernel_order.empty()) return chosen;
  return with_kernel_order(chosen,
                           flags.kernel_order == "hwio" ? KernelOrder::kHwio : KernelOrder::kOhwi);
}

/// The flags that read a bare file back, which is all that tells what it holds.
std::string raw_flags(const Checkpoint& tensors) {
  std::string layout;
  for (const auto& [name, tensor] : tensors) {
    layout += fmt::format("{}{}:{}", layout.empty() ? "" : ",", printable(name),
                          shape_text(tensor.shape()));
  }
  return fmt::format("--raw {} --layout {}\n", dtype_name(tensors.begin()->tensor.dtype()), layout);
}

ExitStatus convert(const ConvertFlags& flags) {
  const SaveOptions options{flags.format};
  const bool bare = output_format(flags.output, options) == "raw";
  const std::string extension = extension_of(flags.output);
  const bool may_hold_graph = (extension == ".safetensors" || extension == ".json") &&
                              flags.only.empty() && flags.format.empty() &&
                              flags.kernel_order.empty();
  const ModelFlags::Opened file = flags.open_any(flags.file);
  if (may_hold_graph && file.network) {
    for (const std::string& text : file.network->notes) note(text);
    for (const auto& path :
         save_network(flags.output, *file.network, dtype_from_name(flags.dtype))) {
      if (path != flags.output) note("also wrote " + path.string());
    }
    return kDone;
  }
  const Checkpoint tensors = selected(file.checkpoint, flags);
  if (tensors.empty()) throw Error("it holds no tensors", flags.file);
  save_checkpoint(flags.output, tensors, options);
  if (bare) print(raw_flags(tensors));
  if (may_hold_graph) note("only the tensors were written: " + file.refusal);
  return kDone;
}

}  // namespace

Command convert_command() {
  const auto flags = std::make_shared<ConvertFlags>();
  std::vector<Argument> arguments = {
      {"FILE", &flags->file, "", "Any checkpoint or model"},
      {"OUT", &flags->output, "", ".npy, .npz, .safetensors, .pth, .bin (bare), .txt, .json or .h"},
      {"--dtype", &flags->dtype, "", "Cast the tensors", {"float64", "float32", "float16"}},
      {"--to",
       &flags->format,
       "",
       "The format of OUT, in place of its extension",
       {"npy", "npz", "safetensors", "pytorch", "raw", "tensor-map", "text", "c-header"}},
      {"--kernel-order",
       &flags->kernel_order,
       "",
       "Permute every tensor of rank 4 from OIHW",
       {"hwio", "ohwi"}},
      {"--only", &flags->only, "GLOB", "Keep the tensors whose names match; may be repeated"}};
  flags->declare_model(arguments);
  flags->declare_picture(arguments);
  return {"convert",
          "Write a file's tensors, or a whole model, in another format",
          {"refcnn convert net.pt2 net.safetensors --resize 256 --crop 224",
           "refcnn convert checkpoint.pth weights.npz --only 'conv*' --dtype float64",
           "refcnn convert net.pth weights.h --kernel-order ohwi"},
          arguments,
          [flags] { return convert(*flags); }};
}

}  // namespace refcnn::cli
