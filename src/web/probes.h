#pragma once

#include <functional>
#include <optional>

#include "job/budgets.h"
#include "job/view.h"
#include "web/http_server.h"

namespace tidemark::web {

// What the probes and the metrics report about a process. They need no password.
struct Observed {
  const Budgets& budgets;
  // Lists the jobs that this process answers for, without waiting for another machine.
  std::function<Result<std::vector<JobView>>()> jobs;
  std::function<std::vector<CaptureView>()> captures;
  // Counts the feeds that differ from their declarations in --feeds. The function may be empty.
  std::function<size_t()> undeclared;
};

// Answers /metrics, /healthz and /readyz. Returns nothing for any other request.
std::optional<Response> AnswerProbe(const Request& request, const Observed& observed);

}  // namespace tidemark::web
