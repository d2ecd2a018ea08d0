#pragma once

#include <string>
#include <vector>

#include "job/budgets.h"
#include "job/view.h"

namespace tidemark::web {

struct ProcessState {
  bool is_ready = true;
  size_t undeclared = 0;
};

// Returns all metrics in Prometheus's text format.
std::string RenderMetrics(const Budgets& budgets, const std::vector<JobView>& jobs,
                          const std::vector<CaptureView>& captures, ProcessState process);

}  // namespace tidemark::web
