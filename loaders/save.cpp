// Chooses the writer for a file.
#include "core/fail.hpp"
#include "loaders/npy.hpp"
#include "loaders/pickle/torch.hpp"
#include "loaders/safetensors.hpp"

namespace refcnn {

void save_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  const std::string extension = extension_of(path);
  FileWriter file(path);
  if (extension == ".npy")
    write_npy(file, checkpoint);
  else if (extension == ".npz")
    write_npz(file, checkpoint);
  else if (extension == ".safetensors")
    write_safetensors(file, checkpoint);
  else if (extension == ".pth")
    write_torch_zip(file, checkpoint);
  else
    throw Error("the extension names no format", path_text(path));
  file.commit();
}

}  // namespace refcnn
