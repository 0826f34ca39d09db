// What the text and the page of a report both say.
#pragma once

#include "refcnn/report.hpp"

namespace refcnn::verify {

std::string verdict_of(const Report& report);

std::string match_text(const Match& match);

/// Empty where the fast back end was not run, or has a finding of its own.
std::string fast_path_verdict(const Report& report);

/// One mistake made in many layers becomes one finding, in "layer1.0.bn1 and 19 more".
std::vector<Finding> grouped_findings(const Report& report);

}  // namespace refcnn::verify
