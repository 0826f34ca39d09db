// refcnn._native: the engine as it is in C++. The package's Python files give it its manners.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/save.hpp"
#include "api/verify.hpp"
#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "models/pt2/import.hpp"

namespace nb = nanobind;

namespace refcnn {
namespace {

using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
template <class Byte>
using ByteArray = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Valid while `content` lives.
Bytes view_of(const nb::bytes& content) {
  return {{static_cast<const std::byte*>(content.data()), content.size()}};
}

DType dtype_of(std::string_view name) {
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) fail("'{}' is not a supported element type", name);
  return *dtype;
}

Checkpoint checkpoint_of(const NamedTensors& tensors) {
  Checkpoint checkpoint;
  for (const auto& [name, tensor] : tensors) checkpoint.add(name, tensor);
  return checkpoint;
}

void bind_error(nb::module_& module) {
  const nb::object type = nb::steal(PyErr_NewException("refcnn.Error", nullptr, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          // A message may quote a damaged file, and Python takes only valid UTF-8.
          PyErr_SetString(static_cast<PyObject*>(python_type), printable(error.what()).c_str());
        }
      },
      type.ptr());
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__",
           [](Tensor* self, std::string_view dtype, Shape shape, ByteArray<const uint8_t> bytes) {
             new (self) Tensor(dtype_of(dtype), std::move(shape),
                               own_bytes(std::vector(bytes.data(), bytes.data() + bytes.size())));
           })
      .def_prop_ro("dtype", [](const Tensor& self) { return dtype_name(self.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def(
          "cast",
          [](const Tensor& self, std::string_view dtype) { return self.cast(dtype_of(dtype)); },
          WithoutGil())
      .def("copy_to", [](const Tensor& self, ByteArray<uint8_t> out) {
        const nb::gil_scoped_release released;
        const std::span<const std::byte> bytes = self.bytes();
        if (bytes.size() != out.size()) fail("the array does not have the tensor's size");
        std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(out.data()));
      });

  module.def(
      "load",
      [](const Path& path) {
        NamedTensors tensors;
        for (const auto& [name, tensor] : load_checkpoint(path)) tensors.emplace_back(name, tensor);
        return tensors;
      },
      WithoutGil());
  module.def(
      "save",
      [](const Path& path, const NamedTensors& tensors) {
        save_checkpoint(path, checkpoint_of(tensors));
      },
      WithoutGil());

  nb::class_<Image>(module, "Image")
      .def(
          "__init__", [](Image* self, const Path& path) { new (self) Image(load_image(path)); },
          WithoutGil())
      .def("__init__", [](Image* self, int64_t height, int64_t width, bool gray,
                          ByteArray<const uint8_t> bytes) {
        if (bytes.size() != element_count(Shape{height, width, gray ? 1 : 3})) {
          fail("the pixels do not have the picture's size");
        }
        new (self) Image{{bytes.data(), bytes.data() + bytes.size()},
                         width,
                         height,
                         gray ? PixelFormat::kGray : PixelFormat::kRgb};
      });
}

void bind_options(nb::module_& module) {
  nb::enum_<Backend>(module, "Backend")
      .value("fast", Backend::kFast)
      .value("reference", Backend::kReference);
  nb::enum_<Interpolation>(module, "Interpolation")
      .value("nearest", Interpolation::kNearest)
      .value("bilinear", Interpolation::kBilinear)
      .value("bicubic", Interpolation::kBicubic);
  nb::class_<ImageSettings>(module, "ImageSettings")
      .def_rw("resize", &ImageSettings::resize)
      .def_rw("interpolation", &ImageSettings::interpolation)
      .def_rw("crop", &ImageSettings::crop)
      .def_rw("bgr", &ImageSettings::bgr)
      .def_rw("scale", &ImageSettings::scale)
      .def_rw("mean", &ImageSettings::mean)
      .def_rw("std", &ImageSettings::std);
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def(nb::init<>())
      .def_rw("graph", &ModelOptions::graph)
      .def_rw("arch", &ModelOptions::architecture)
      .def_rw("weights_key", &ModelOptions::weights_key)
      .def_rw("input_shapes", &ModelOptions::input_shapes)
      .def_rw("image", &ModelOptions::image)
      .def_rw("backend", &ModelOptions::backend)
      .def_rw("threads", &ModelOptions::threads)
      .def_rw("isa", &ModelOptions::isa);
}

void bind_model(nb::module_& module) {
  using Ports = std::vector<std::pair<std::string, Shape>>;
  nb::class_<LoadedModel>(module, "Model")
      .def(
          "__init__",
          [](LoadedModel* self, const nb::bytes& content, const ModelOptions& options) {
            const Bytes view = view_of(content);
            const nb::gil_scoped_release released;
            new (self) LoadedModel(open_network(view, options), options);
          },
          nb::keep_alive<1, 2>())
      .def(
          "__init__",
          [](LoadedModel* self, const Path& path, const ModelOptions& options) {
            new (self) LoadedModel(open_network(path, options), options);
          },
          WithoutGil())
      .def_prop_ro("labels", [](const LoadedModel& self) { return self.network().labels; })
      .def_prop_ro("notes", [](const LoadedModel& self) { return self.network().notes; })
      .def_prop_ro("inputs",
                   [](const LoadedModel& self) {
                     Ports ports;
                     for (const auto& [name, shape] : self.inputs())
                       ports.emplace_back(name, shape);
                     return ports;
                   })
      .def(
          "outputs",
          [](LoadedModel& self) {
            const std::shared_ptr<SizedModel> sized = self.sized();
            Ports ports;
            for (const GraphOutput& output : sized->graph().outputs) {
              ports.emplace_back(output.name, sized->graph().nodes[output.node].shape);
            }
            return ports;
          },
          WithoutGil())
      .def(
          "prepare",
          [](const LoadedModel& self, const Image& image) { return self.prepare(image.view()); },
          WithoutGil())
      .def("run", &LoadedModel::run, WithoutGil())
      .def(
          "save",
          [](const LoadedModel& self, const Path& path) { save_network(path, self.network()); },
          WithoutGil());

  module.def("pt2_layer_names",
             [](const nb::bytes& content) { return pt2_layer_names(view_of(content)); });
}

void bind_verify(nb::module_& module) {
  nb::class_<verify::Report>(module, "Report")
      .def_ro("notes", &verify::Report::notes)
      .def("text", &verify::report_text)
      .def("json", &verify::report_json)
      .def("html", &verify::report_html)
      .def_prop_ro("layers",
                   [](const verify::Report& self) {
                     nb::list layers;
                     for (const verify::LayerResult& layer : self.layers) {
                       layers.append(nb::make_tuple(layer.name, layer.ok, layer.max_abs_error));
                     }
                     return layers;
                   })
      .def_prop_ro("findings", [](const verify::Report& self) {
        nb::list findings;
        for (const verify::Finding& finding : self.findings) {
          findings.append(nb::make_tuple(finding.layer, finding.cause, finding.message));
        }
        return findings;
      });

  nb::class_<VerifyInput>(module, "VerifyInput")
      .def(nb::init<>())
      .def_rw("picture", &VerifyInput::picture)
      .def_rw("tensors", &VerifyInput::tensors);
  module.def(
      "verify",
      [](LoadedModel& model, const Path& trace, const VerifyInput& input) {
        return verify_trace(model, trace, input);
      },
      WithoutGil());
  module.def(
      "verify",
      [](LoadedModel& model, const NamedTensors& trace, const VerifyInput& input) {
        return verify_trace(model, checkpoint_of(trace), input);
      },
      WithoutGil());
}

}  // namespace
}  // namespace refcnn

NB_MODULE(_native, module) {
  module.attr("version") = REFCNN_VERSION;
  refcnn::bind_error(module);
  refcnn::bind_tensors(module);
  refcnn::bind_options(module);
  refcnn::bind_model(module);
  refcnn::bind_verify(module);
}
