#include "refcnn/evaluate.hpp"

#include <cmath>

#include "c_interface/handles.hpp"
#include "core/options.hpp"

using namespace refcnn;
using namespace refcnn::c;

refcnn_status refcnn_model_evaluate(const refcnn_model* model, const char* data, const char* truth,
                                    const refcnn_model* against, const refcnn_evaluation** result) {
  thread_local std::string json, html;
  thread_local refcnn_evaluation last;
  return guarded([&] {
    *required(result, "result") = nullptr;
    EvaluateOptions options;
    if (against != nullptr) options.against = against->model;
    const LabelledData labelled{path_of(data), path_of(truth != nullptr ? truth : "")};
    const Evaluation found =
        respelled(evaluate(required(model, "model")->model, labelled, options), FrontEnd::kC);
    set_last_notes(found.notes);
    json = evaluation_json(found);
    html = evaluation_html(found);
    const Comparison other = found.against.value_or(Comparison{NAN, NAN, NAN});
    last = {found.samples, std::ssize(found.failures),
            found.top1,    found.top5,
            other.top1,    other.agreement,
            json.c_str(),  html.c_str()};
    *result = &last;
  });
}
