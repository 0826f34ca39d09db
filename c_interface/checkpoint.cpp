#include "c_interface/handles.hpp"

using namespace refcnn;
using namespace refcnn::c;

refcnn_checkpoint::refcnn_checkpoint(Checkpoint loaded) : tensors(std::move(loaded)) {
  for (const auto& [name, tensor] : tensors) shapes.emplace(name, tensor.shape());
}

void refcnn_checkpoint::add(const std::string& name, const Tensor& tensor) {
  shapes.emplace(name, tensor.shape());
  tensors.add(name, tensor);
}

namespace {

const Tensor& tensor_named(const refcnn_checkpoint* checkpoint, const char* name) {
  return required(checkpoint, "checkpoint")->tensors.at(required(name, "name"));
}

}  // namespace

refcnn_status refcnn_checkpoint_open(const char* path, refcnn_checkpoint** checkpoint) {
  return refcnn_checkpoint_open_with(path, nullptr, checkpoint);
}

refcnn_status refcnn_checkpoint_open_with(const char* path, const char* const* options,
                                          refcnn_checkpoint** checkpoint) {
  return open_handle(
      checkpoint, [&] { return load_checkpoint(path_of(path), options_of<LoadOptions>(options)); });
}

refcnn_status refcnn_checkpoint_open_memory(const void* content, size_t size,
                                            refcnn_checkpoint** checkpoint) {
  return open_handle(checkpoint, [&] { return load_checkpoint(copy_of(content, size)); });
}

refcnn_status refcnn_checkpoint_create(refcnn_checkpoint** checkpoint) {
  return open_handle(checkpoint, [] { return Checkpoint(); });
}

void refcnn_checkpoint_close(refcnn_checkpoint* checkpoint) { delete checkpoint; }

const char* refcnn_checkpoint_name(const refcnn_checkpoint* checkpoint, size_t index) {
  if (checkpoint == nullptr || index >= checkpoint->tensors.size()) return nullptr;
  const std::string& name = checkpoint->tensors.begin()[static_cast<std::ptrdiff_t>(index)].name;
  return checkpoint->shapes.find(name)->first.c_str();
}

refcnn_status refcnn_checkpoint_info(const refcnn_checkpoint* checkpoint, const char* name,
                                     refcnn_tensor_info* info) {
  return guarded([&] {
    tensor_named(checkpoint, name);
    const auto entry = checkpoint->shapes.find(name);
    *required(info, "info") = info_of(entry->first, entry->second);
  });
}

refcnn_status refcnn_checkpoint_dtype(const refcnn_checkpoint* checkpoint, const char* name,
                                      refcnn_dtype* dtype) {
  return guarded([&] {
    *required(dtype, "dtype") = static_cast<refcnn_dtype>(tensor_named(checkpoint, name).dtype());
  });
}

refcnn_status refcnn_checkpoint_read(const refcnn_checkpoint* checkpoint, const char* name,
                                     refcnn_array values) {
  return guarded([&] {
    const Tensor& tensor = tensor_named(checkpoint, name);
    copy_out(tensor, {name}, values);
  });
}

refcnn_status refcnn_checkpoint_doubles(const refcnn_checkpoint* checkpoint, const char* name,
                                        double* values, size_t count) {
  return refcnn_checkpoint_read(checkpoint, name, {REFCNN_FLOAT64, values, count});
}

refcnn_status refcnn_checkpoint_floats(const refcnn_checkpoint* checkpoint, const char* name,
                                       float* values, size_t count) {
  return refcnn_checkpoint_read(checkpoint, name, {REFCNN_FLOAT32, values, count});
}

refcnn_status refcnn_checkpoint_add(refcnn_checkpoint* checkpoint, const char* name,
                                    refcnn_array values, const int64_t* shape, size_t rank) {
  return guarded([&] {
    const Shape sizes =
        shape != nullptr ? Shape(shape, shape + rank) : Shape{static_cast<int64_t>(values.count)};
    const Tensor view = view_of(values, required(name, "name"), sizes);
    const Bytes copy = view.size() > 0 ? copy_of(values.values, view.bytes().size()) : Bytes();
    required(checkpoint, "checkpoint")->add(name, Tensor(view.dtype(), sizes, copy));
  });
}

refcnn_status refcnn_checkpoint_save(const refcnn_checkpoint* checkpoint, const char* path) {
  return guarded(
      [&] { save_checkpoint(path_of(path), required(checkpoint, "checkpoint")->tensors); });
}
