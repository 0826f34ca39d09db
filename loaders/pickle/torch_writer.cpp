// Writes the pickle that torch.save would, with only what torch.load(weights_only=True) allows.
#include "loaders/pickle/tensors.hpp"
#include "loaders/pickle/torch.hpp"

namespace refcnn {
namespace {

/// Protocol 2.
class Pickler {
 public:
  void opcodes(std::string_view codes) { bytes_ += codes; }
  void global(std::string_view module, std::string_view name) {
    bytes_ += fmt::format("c{}\n{}\n", module, name);
  }
  void text(std::string_view text) {
    opcodes("X");  // BINUNICODE
    little_endian(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  void integer(int64_t value) {
    opcodes("\x8a\x08");  // LONG1 of 8 bytes
    little_endian(value);
  }
  void tuple(const Shape& values) {
    opcodes("(");
    for (const int64_t value : values) integer(value);
    opcodes("t");
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class T>
  void little_endian(T value) {
    bytes_ += as_text(std::as_bytes(std::span(&value, 1)));
  }

  std::string bytes_;
};

void write_tensor(Pickler& out, const Tensor& tensor, size_t key) {
  // The newer types have no storage class: they are bytes, with the type as a further argument.
  const std::string_view storage = pickle::storage_class(tensor.dtype());
  const bool typed = !storage.empty();
  out.global("torch._utils", typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
  out.opcodes("((");
  out.text("storage");
  out.global(typed ? "torch" : "torch.storage", typed ? storage : "UntypedStorage");
  out.text(std::to_string(key));
  out.text("cpu");
  out.integer(tensor.size() * static_cast<int64_t>(typed ? 1 : dtype_size(tensor.dtype())));
  out.opcodes("tQ");  // TUPLE, BINPERSID
  out.integer(0);
  out.tuple(tensor.shape());
  out.tuple(strides_of(tensor.shape()));
  out.opcodes("\x89");  // requires_grad is False.
  out.global("collections", "OrderedDict");
  out.opcodes(")R");  // There are no hooks.
  if (!typed) out.global("torch", dtype_name(tensor.dtype()));
  out.opcodes("tR");
}

}  // namespace

void write_torch_zip(FileWriter& file, const Checkpoint& checkpoint) {
  Pickler pickler;
  pickler.opcodes("\x80\x02}");  // PROTO 2, EMPTY_DICT
  size_t key = 0;
  for (const NamedTensor& entry : checkpoint) {
    pickler.text(entry.name);
    write_tensor(pickler, entry.tensor, key++);
    pickler.opcodes("s");  // SETITEM
  }
  pickler.opcodes(".");

  ZipWriter zip(file);
  zip.add("archive/data.pkl", pickler.bytes());
  zip.add("archive/byteorder", "little");
  key = 0;
  for (const NamedTensor& entry : checkpoint) {
    zip.add(fmt::format("archive/data/{}", key++), "", entry.tensor.bytes());
  }
  zip.add("archive/version", "3\n");
  zip.finish();
}

}  // namespace refcnn
