#include "web/probes.h"

#include <fmt/core.h>

#include "job/health.h"
#include "web/metrics.h"

namespace tidemark::web {
namespace {

// /readyz needs no password, so the answer names no table and quotes no error of a feed.
Response Readiness(const Result<std::vector<JobView>>& jobs) {
  if (!jobs) return {503, jobs.error().cause + "\n"};
  std::string stalled;
  std::string others;
  for (const JobView& job : *jobs) {
    const Health health = HealthOf(job);
    if (health.concerns.empty()) continue;
    (health.stalled_at ? stalled : others) += fmt::format(
        "{} {}\n", job.id == 0 ? "the feed" : fmt::format("job {}", job.id), health.Summary());
  }
  return stalled.empty() ? Response{200, "ok\n" + others} : Response{503, stalled};
}

}  // namespace

std::optional<Response> AnswerProbe(const Request& request, const Observed& observed) {
  if (request.method != "GET") return std::nullopt;
  if (request.path == "/healthz") return Response{200, "ok\n"};
  if (request.path == "/readyz") return Readiness(observed.jobs());
  if (request.path != "/metrics") return std::nullopt;
  const auto jobs = observed.jobs();
  return Response{
      200,
      RenderMetrics(observed.budgets, jobs.value_or(std::vector<JobView>()), observed.captures(),
                    {.is_ready = Readiness(jobs).status == 200,
                     .undeclared = observed.undeclared ? observed.undeclared() : 0}),
      "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace tidemark::web
