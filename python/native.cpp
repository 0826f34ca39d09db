// refcnn._native: the public C++ interface. The package's Python files give it its manners.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "refcnn/detect.hpp"
#include "refcnn/evaluate.hpp"
#include "refcnn/options.hpp"
#include "refcnn/outputs.hpp"
#include "refcnn/verify.hpp"

namespace nb = nanobind;

namespace refcnn {
namespace {

using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using Keywords = std::vector<std::pair<std::string, std::string>>;
using Texts = std::vector<std::string>;
template <class Byte>
using ByteArray = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Valid while `content` lives.
Bytes view_of(const nb::bytes& content) {
  return {{static_cast<const std::byte*>(content.data()), content.size()}};
}

DType dtype_named(std::string_view name) {
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) fail("'{}' is not a supported element type", name);
  return *dtype;
}

Checkpoint checkpoint_of(const NamedTensors& tensors) {
  Checkpoint checkpoint;
  for (const auto& [name, tensor] : tensors) checkpoint.add(name, tensor);
  return checkpoint;
}

NamedTensors named_tensors(const Checkpoint& checkpoint) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : checkpoint) tensors.emplace_back(name, tensor);
  return tensors;
}

/// A message may quote a damaged file, and Python takes only valid UTF-8.
std::string for_python(const std::string& message) {
  return printable(respelled(message, FrontEnd::kPython));
}

Texts for_python(Texts messages) {
  for (std::string& message : messages) message = for_python(message);
  return messages;
}

/// A labels file may be in another encoding.
nb::object as_utf8(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

nb::list as_utf8(const Texts& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(as_utf8(text));
  return list;
}

template <class Options>
Options options_of(const Keywords& keywords) {
  Options options;
  for (const auto& keyword : keywords) {
    within(keyword.first, [&] { set_option(options, {keyword.first, keyword.second}); });
  }
  return options;
}

void bind_error(nb::module_& module) {
  const nb::object type = nb::steal(PyErr_NewException("refcnn.Error", nullptr, nullptr));
  module.attr("Error") = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          PyErr_SetString(static_cast<PyObject*>(python_type), for_python(error.what()).c_str());
        }
      },
      type.ptr());
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("__init__",
           [](Tensor* self, std::string_view dtype, Shape shape, ByteArray<const uint8_t> bytes) {
             new (self) Tensor(dtype_named(dtype), std::move(shape),
                               own_bytes(std::vector(bytes.data(), bytes.data() + bytes.size())));
           })
      .def_prop_ro("dtype", [](const Tensor& self) { return dtype_name(self.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def(
          "cast",
          [](const Tensor& self, std::string_view dtype) { return self.cast(dtype_named(dtype)); },
          WithoutGil())
      .def("copy_to", [](const Tensor& self, ByteArray<uint8_t> out) {
        const nb::gil_scoped_release released;
        const std::span<const std::byte> bytes = self.bytes();
        if (bytes.size() != out.size()) fail("the array does not have the tensor's size");
        std::copy(bytes.begin(), bytes.end(), reinterpret_cast<std::byte*>(out.data()));
      });

  nb::class_<ImageView>(module, "Pixels")
      .def(
          "__init__",
          [](ImageView* self, const ByteArray<const uint8_t>& bytes, int64_t height, int64_t width,
             int format) {
            new (self) ImageView{bytes.data(), width, height, PixelFormat(format)};
          },
          nb::keep_alive<1, 2>(), nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg())
      .def("copy", [](const ImageView& self) {
        const bool has_alpha =
            self.format == PixelFormat::kRgba || self.format == PixelFormat::kBgra;
        return copy_image(self, self.format == PixelFormat::kGray ? self.format
                                : has_alpha                       ? PixelFormat::kRgba
                                                                  : PixelFormat::kRgb);
      });
  nb::class_<Image>(module, "Image").def("view", &Image::view, nb::keep_alive<0, 1>());
}

void bind_results(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_ro("shape", &TensorInfo::shape)
      .def_prop_ro("dtype", [](const TensorInfo& self) { return dtype_name(self.dtype); })
      .def_ro("scale", &TensorInfo::scale)
      .def_ro("zero_point", &TensorInfo::zero_point);
  nb::class_<LayerInfo>(module, "LayerInfo")
      .def_ro("output", &LayerInfo::output)
      .def_ro("op", &LayerInfo::op)
      .def_ro("inputs", &LayerInfo::inputs)
      .def_ro("parameters", &LayerInfo::parameters)
      .def_ro("flops", &LayerInfo::flops);
  nb::class_<Guess>(module, "Guess")
      .def_ro("index", &Guess::index)
      .def_prop_ro("label", [](const Guess& self) { return as_utf8(self.label); })
      .def_ro("score", &Guess::score)
      .def_ro("probability", &Guess::probability);
  nb::class_<OutputSummary>(module, "OutputSummary").def_ro("top", &OutputSummary::top);
  nb::class_<Written>(module, "Written")
      .def_ro("files", &Written::files)
      .def_ro("whole_model", &Written::whole_model)
      .def_prop_ro("notes", [](const Written& self) { return for_python(self.notes); });
  nb::class_<CSource>(module, "CSource")
      .def_ro("files", &CSource::files)
      .def_ro("constant_bytes", &CSource::constant_bytes)
      .def_ro("workspace_bytes", &CSource::workspace_bytes)
      .def_ro("stack_bytes", &CSource::stack_bytes)
      .def_prop_ro("peak_layer", [](const CSource& self) { return printable(self.peak_layer); });
  nb::class_<StepTime>(module, "StepTime")
      .def_ro("name", &StepTime::name)
      .def_ro("kernel", &StepTime::kernel)
      .def_ro("ms", &StepTime::ms)
      .def_ro("gflops", &StepTime::gflops);
  nb::class_<Benchmark>(module, "Benchmark")
      .def_ro("median_ms", &Benchmark::median_ms)
      .def_ro("min_ms", &Benchmark::min_ms)
      .def_ro("runs", &Benchmark::runs)
      .def_ro("isa", &Benchmark::isa)
      .def_ro("steps", &Benchmark::steps);
}

void bind_files(nb::module_& module) {
  module.def(
      "load",
      [](const Path& path, const Keywords& options) {
        return named_tensors(load_checkpoint(path, options_of<LoadOptions>(options)));
      },
      WithoutGil());
  module.def(
      "save",
      [](const Path& path, const NamedTensors& tensors, const std::string& format) {
        save_checkpoint(path, checkpoint_of(tensors), {format});
      },
      WithoutGil());
  module.def(
      "convert",
      [](const Path& path, const Path& output, const Keywords& options, const ModelOptions& model) {
        return convert_file(path, output, options_of<ConvertOptions>(options), model);
      },
      WithoutGil());
  module.def("layout_text", [](const std::vector<std::pair<std::string, Shape>>& parts) {
    std::vector<TensorLayout> layout;
    for (const auto& [name, shape] : parts) layout.push_back({name, shape});
    return layout_text(layout);
  });
  module.def("pt2_layer_names",
             [](const nb::bytes& content) { return exported_layer_names(view_of(content)); });
}

void bind_model(nb::module_& module) {
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def("__init__",
           [](ModelOptions* self, const Keywords& options) {
             new (self) ModelOptions(options_of<ModelOptions>(options));
           })
      .def_rw("labels", &ModelOptions::labels);
  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, const nb::bytes& content, const ModelOptions& options) {
            const Bytes view = view_of(content);
            const nb::gil_scoped_release released;
            new (self) Model(view, options);
          },
          nb::keep_alive<1, 2>())
      .def(nb::init<const Path&, const ModelOptions&>(), WithoutGil())
      .def_prop_ro("labels", [](const Model& self) { return as_utf8(self.labels()); })
      .def_prop_ro("notes", [](const Model& self) { return for_python(self.notes()); })
      .def_prop_ro("picture_notes",
                   [](const Model& self) { return for_python(self.picture_notes()); })
      .def_prop_ro("files", &Model::files)
      .def_prop_ro("inputs", [](const Model& self) { return self.inputs(); })
      .def(
          "outputs", [](const Model& self) { return self.outputs(); }, WithoutGil())
      .def(
          "layers", [](const Model& self) { return self.layers(); }, WithoutGil())
      .def(
          "load_image",
          [](const Model& self, const Path& path) {
            return load_image(path, self.options().image_load);
          },
          WithoutGil())
      .def(
          "prepare",
          [](const Model& self, const ImageView& image, size_t input, std::string_view dtype) {
            if (dtype.empty()) return self.prepare(image, input);
            return self.prepare(image, dtype_named(dtype), input);
          },
          WithoutGil())
      .def(
          "prepare_into",
          [](const Model& self, const ImageView& image, size_t input, std::string_view dtype,
             const ByteArray<uint8_t>& out) {
            self.prepare(image, {dtype_named(dtype), out.data()}, input);
          },
          WithoutGil())
      .def("fit", &fit_inputs, WithoutGil())
      .def("run", &Model::run, WithoutGil())
      .def(
          "trace",
          [](const Model& self, const std::vector<Tensor>& inputs) {
            Checkpoint layers;
            self.trace(inputs, layers);
            return named_tensors(layers);
          },
          WithoutGil())
      .def(
          "summarize",
          [](const Model& self, const std::vector<Tensor>& outputs, int top) {
            return summarize(self, outputs, {top});
          },
          WithoutGil())
      .def(
          "save",
          [](const Model& self, const Path& path, const Keywords& options) {
            return save_model(self, path, options_of<ConvertOptions>(options).dtype);
          },
          WithoutGil())
      .def(
          "emit_c",
          [](const Model& self, const Path& folder, const Keywords& options) {
            return write_c_source(self, folder, options_of<CSourceOptions>(options));
          },
          WithoutGil())
      .def(
          "benchmark",
          [](const Model& self, int runs, bool profile) {
            return benchmark(self, {runs, profile});
          },
          WithoutGil());
}

/// For work that may take minutes, so that Ctrl-C reaches it.
void check_signals() {
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::tuple corners_of(const Box& box) {
  return nb::make_tuple(box.left, box.top, box.right, box.bottom);
}

Tensor pixel_tensor(Image image) {
  return {{image.height, image.width, 3}, std::move(image.pixels)};
}

void bind_detect(nb::module_& module) {
  nb::class_<Detection>(module, "Detection").def("fields", [](const Detection& self) {
    return nb::make_tuple(self.index, as_utf8(self.label), self.score, corners_of(self.box));
  });
  nb::class_<Region>(module, "Region").def("fields", [](const Region& self) {
    return nb::make_tuple(self.index, as_utf8(self.label), self.pixels, self.share,
                          corners_of(self.box));
  });
  nb::class_<Segmentation>(module, "Segmentation")
      .def_ro("classes", &Segmentation::classes)
      .def_ro("mask", &Segmentation::mask)
      .def_ro("regions", &Segmentation::regions);
  module.def(
      "detect", [](const Model& model, const ImageView& view) { return detect(model, view); },
      WithoutGil());
  module.def(
      "segment", [](const Model& model, const ImageView& view) { return segment(model, view); },
      WithoutGil());
  module.def(
      "draw",
      [](const Model& model, const ImageView& view) {
        return pixel_tensor(model.task().segments() ? drawn(view, segment(model, view))
                                                    : drawn(view, detect(model, view)));
      },
      WithoutGil());
}

void bind_evaluate(nb::module_& module) {
  nb::class_<Evaluation>(module, "Evaluation")
      .def_prop_ro("notes", [](const Evaluation& self) { return for_python(self.notes); })
      .def("text", &evaluation_text)
      .def("json", &evaluation_json)
      .def("html", &evaluation_html);
  using Data = std::variant<Path, Tensor>;
  module.def(
      "evaluate",
      [](const Model& model, const Data& samples, const std::optional<Data>& truth,
         const Model* against) {
        EvaluateOptions options{.progress = [](size_t, size_t) { check_signals(); }};
        if (against != nullptr) options.against = *against;
        return respelled(evaluate(model, {samples, truth.value_or(Path())}, options),
                         FrontEnd::kPython);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), WithoutGil());
}

void bind_quantize(nb::module_& module) {
  nb::class_<SignalToNoise>(module, "SignalToNoise")
      .def_ro("name", &SignalToNoise::name)
      .def_ro("decibels", &SignalToNoise::decibels);
  nb::class_<QuantizeReport>(module, "QuantizeReport")
      .def_ro("files", &QuantizeReport::files)
      .def_ro("samples", &QuantizeReport::samples)
      .def_ro("outputs", &QuantizeReport::outputs)
      .def_ro("layers", &QuantizeReport::layers)
      .def_ro("float_layers", &QuantizeReport::float_layers)
      .def_ro("poor", &QuantizeReport::poor)
      .def_ro("keep_float", &QuantizeReport::keep_float)
      .def_prop_ro("notes", [](const QuantizeReport& self) { return for_python(self.notes); });
  module.def(
      "quantize",
      [](const Model& model, const std::vector<CalibrationData>& data, const Path& output,
         const Keywords& keywords) {
        auto options = options_of<QuantizeOptions>(keywords);
        options.progress = [](std::string_view, size_t, size_t) { check_signals(); };
        return quantize(model, data, output, options);
      },
      WithoutGil());
}

void bind_verify(nb::module_& module) {
  nb::class_<LayerResult>(module, "LayerResult")
      .def_ro("name", &LayerResult::name)
      .def_ro("ok", &LayerResult::ok)
      .def_ro("max_abs_error", &LayerResult::max_abs_error);
  nb::class_<Finding>(module, "Finding")
      .def_ro("layer", &Finding::layer)
      .def_ro("cause", &Finding::cause)
      .def_ro("message", &Finding::message);
  nb::class_<MissingOutput>(module, "MissingOutput")
      .def_ro("layer", &MissingOutput::layer)
      .def_ro("reason", &MissingOutput::reason);
  nb::class_<Report>(module, "Report")
      .def_ro("layers", &Report::layers)
      .def_ro("findings", &Report::findings)
      .def_ro("missing", &Report::missing)
      .def_prop_ro("notes", [](const Report& self) { return for_python(self.notes); })
      .def_prop_ro("ok", &Report::ok)
      .def("text", &report_text)
      .def("json", &report_json)
      .def("html", &report_html);

  module.def(
      "verify",
      [](const Model& model, const Path& trace, const std::vector<InputData>& inputs, bool partial,
         const std::optional<Path>& map) {
        return respelled(verify_trace(model, trace, {inputs, partial, map.value_or(Path())}),
                         FrontEnd::kPython);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
  module.def(
      "verify",
      [](const Model& model, const NamedTensors& trace, const std::vector<InputData>& inputs,
         bool partial, const std::optional<Path>& map) {
        return respelled(
            verify_trace(model, checkpoint_of(trace), {inputs, partial, map.value_or(Path())}),
            FrontEnd::kPython);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), WithoutGil());
}

}  // namespace
}  // namespace refcnn

NB_MODULE(_native, module) {
  module.attr("version") = REFCNN_VERSION;
  refcnn::bind_error(module);
  refcnn::bind_tensors(module);
  refcnn::bind_results(module);
  refcnn::bind_model(module);
  refcnn::bind_files(module);
  refcnn::bind_detect(module);
  refcnn::bind_evaluate(module);
  refcnn::bind_quantize(module);
  refcnn::bind_verify(module);
}
