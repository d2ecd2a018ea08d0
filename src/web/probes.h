#pragma once

#include <functional>
#include <optional>

#include "job/budgets.h"
#include "job/view.h"
#include "web/http_server.h"

namespace tidemark::web {

// What a process says about itself to whoever asks.
struct Observed {
  const Budgets& budgets;
  // The jobs that it answers for. It waits for no other machine.
  std::function<Result<std::vector<JobView>>()> jobs;
  // How many feeds are not as --feeds has them. It may be empty.
  std::function<size_t()> undeclared;
};

// For /metrics, /healthz and /readyz, and nothing for any other request.
std::optional<Response> AnswerProbe(const Request& request, const Observed& observed);

}  // namespace tidemark::web
