#include "refcnn/verify.hpp"

#include "c_interface/handles.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

using namespace refcnn;
using namespace refcnn::c;

struct refcnn_report {
  explicit refcnn_report(Report found)
      : report(respelled(std::move(found), FrontEnd::kC)),
        text(report_text(report)),
        json(report_json(report)),
        html(report_html(report)) {
    for (const Finding& finding : report.findings) {
      findings.push_back({finding.layer.c_str(), finding.cause.c_str(), finding.message.c_str()});
    }
  }

  Report report;
  std::string text, json, html;
  std::vector<refcnn_finding> findings;
};

namespace {

VerifyOptions verify_options(const refcnn_model& model, const refcnn_array* inputs,
                             size_t input_count, const char* const* list,
                             std::vector<std::string>& notes) {
  VerifyOptions options;
  std::vector<std::filesystem::path> files;
  for_each_option(list, [&](const TextOption& option) {
    if (option.key == "input") {
      files.push_back(path_of(option.value.c_str()));
    } else if (option.key == "map") {
      options.map = path_of(option.value.c_str());
    } else if (option.key != "partial") {
      fail("there is no such option{}", suggestion(option.key, {"input", "map", "partial"}));
    } else if (option.value != "true" && option.value != "false") {
      fail("'{}' is not false or true", option.value);
    } else {
      options.partial = option.value == "true";
    }
  });
  if (input_count > 0 && !files.empty()) fail("give the inputs as arrays or as files, not both");
  if (!files.empty()) options.inputs = load_inputs(model.model, files, &notes);
  if (input_count > 0) {
    const std::vector<Tensor> tensors = model.inputs.views(inputs, input_count);
    options.inputs.assign(tensors.begin(), tensors.end());
  }
  return options;
}

template <class Trace>
Report verified(const refcnn_model* model, const Trace& trace, const refcnn_array* inputs,
                size_t input_count, const char* const* list) {
  std::vector<std::string> notes;
  const VerifyOptions options =
      verify_options(*required(model, "model"), inputs, input_count, list, notes);
  Report report = verify_trace(model->model, trace, options);
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
  return report;
}

}  // namespace

refcnn_status refcnn_verify(const refcnn_model* model, const refcnn_checkpoint* trace,
                            const refcnn_array* inputs, size_t input_count,
                            const char* const* options, refcnn_report** report) {
  return open_handle(report, [&] {
    return verified(model, required(trace, "trace")->tensors, inputs, input_count, options);
  });
}

refcnn_status refcnn_verify_path(const refcnn_model* model, const char* trace,
                                 const refcnn_array* inputs, size_t input_count,
                                 const char* const* options, refcnn_report** report) {
  return open_handle(report,
                     [&] { return verified(model, path_of(trace), inputs, input_count, options); });
}

void refcnn_report_close(refcnn_report* report) { delete report; }

int refcnn_report_ok(const refcnn_report* report) {
  return report != nullptr && report->report.ok() ? 1 : 0;
}

int refcnn_report_complete(const refcnn_report* report) {
  return report != nullptr && report->report.complete() ? 1 : 0;
}

const refcnn_finding* refcnn_report_finding(const refcnn_report* report, size_t index) {
  return report != nullptr && index < report->findings.size() ? &report->findings[index] : nullptr;
}

const char* refcnn_report_note(const refcnn_report* report, size_t index) {
  return report != nullptr ? text_at(report->report.notes, index) : nullptr;
}

const char* refcnn_report_text(const refcnn_report* report) {
  return report != nullptr ? report->text.c_str() : "";
}

const char* refcnn_report_json(const refcnn_report* report) {
  return report != nullptr ? report->json.c_str() : "";
}

const char* refcnn_report_html(const refcnn_report* report) {
  return report != nullptr ? report->html.c_str() : "";
}
