#include "web/site.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <openssl/crypto.h>

#include "base/text.h"
#include "server/settings.h"
#include "sql/sqlstate.h"
#include "web/console.h"
#include "web/job_json.h"

namespace tidemark::web {
namespace {

Response AsJson(std::string body, int status = 200) {
  return {status, std::move(body), "application/json"};
}

Response NoSuchRoute(const Request& request) {
  return Refusal(404,
                 {fmt::format("there is nothing to {} at this path", request.method),
                  "GET or POST /api/jobs, or POST /api/jobs/ID/pause, resume, cancel or rescan"});
}

int StatusOf(const Error& error, const Request& request) {
  if (!error.is_permanent()) return 503;
  if (request.path == "/api/jobs" || request.path == "/api/check") return 400;
  if (error.sqlstate == sqlstate::kUnknownObject) return 404;
  return request.path.ends_with("/rescan") && error.sqlstate != sqlstate::kWrongState ? 400 : 409;
}

bool HasPassword(const Request& request, const std::string& password) {
  const std::string header = request.Header("authorization");
  const std::string wanted = fmt::format("{}:{}", server::kUserName, password);
  std::string given;
  return Lowercase(header).starts_with("basic ") &&
         absl::Base64Unescape(header.substr(6), &given) && given.size() == wanted.size() &&
         CRYPTO_memcmp(given.data(), wanted.data(), given.size()) == 0;
}

// A browser adds its saved password to a request from any site. Sec-Fetch-Site is checked before
// Origin, since Sec-Fetch-Site is still correct behind a proxy that changes the host.
bool IsFromAnotherSite(const Request& request) {
  const std::string site = request.Header("sec-fetch-site");
  if (!site.empty()) return site != "same-origin";
  const std::string origin = request.Header("origin");
  return !origin.empty() && !origin.ends_with("://" + request.Header("host"));
}

Result<AlterChangefeed> ParseRescan(int64_t id, const std::string& body) {
  TM_ASSIGN(const RescanBody rescan, RescanIn(body));
  TM_ASSIGN(const Targets named, ParseTargets(rescan.table));
  if (named.items.size() != 1) return Error{"a rescan takes one table", "send a request for each"};
  return ParseAlterChangefeed(
      fmt::format("ALTER CHANGEFEED {} RESCAN TABLE {}{}{}", id, named.items.front().ToString(true),
                  rescan.condition.empty() ? "" : " WHERE ", rescan.condition));
}

Result<CreateChangefeed> ParseJobStatement(const std::string& text) {
  TM_ASSIGN(CreateChangefeed statement, ParseCreateChangefeed(text));
  if (!statement.sink_uri) return Error{"a job needs a sink", "add INTO 'uri'"};
  return statement;
}

}  // namespace

Site::Site(server::Instance& instance, Access access)
    : instance_(instance),
      access_(std::move(access)),
      observed_{instance.budgets(), [&instance] { return instance.OwnJobs(); },
                [&instance] { return instance.captures(); },
                [&instance] { return instance.undeclared(); }},
      history_(instance.jobs()) {}

Response Site::Answer(const Request& request, const std::stop_token& stop) {
  if (auto probe = AnswerProbe(request, observed_)) return *std::move(probe);
  if (auto refusal = Guard(request)) return *std::move(refusal);
  if (auto file = ConsoleFile(request.path); file && request.method == "GET")
    return *std::move(file);
  const Result<Response> response = AnswerApi(request, stop);
  return response ? *response : Refusal(StatusOf(response.error(), request), response.error());
}

std::optional<Response> Site::Guard(const Request& request) const {
  if (access_.requires_tls && !request.has_tls) {
    return Refusal(403, {"off loopback, the password would cross the network unencrypted",
                         "use https, which needs --tls-cert and --tls-key; or give --insecure"});
  }
  if (request.method != "GET" && IsFromAnotherSite(request))
    return Refusal(403, {"this request comes from another site", "use the server's own console"});
  if (HasPassword(request, access_.password.Get()->text)) return std::nullopt;
  return Refusal(401, {"the user or the password is wrong or missing",
                       "log in as tidemark, with the password of the server's SQL clients"});
}

Result<Response> Site::AnswerApi(const Request& request, const std::stop_token& stop) {
  std::string_view path = request.path;
  if (path == "/api/jobs" && request.method == "GET") {
    TM_ASSIGN(const std::vector<JobView> jobs, instance_.jobs().List());
    return AsJson(ListJson(jobs, history_));
  }
  if (path == "/api/jobs") {
    TM_ASSIGN(const std::string text, StatementIn(request.read_body()));
    TM_ASSIGN(CreateChangefeed statement, ParseJobStatement(text));
    TM_ASSIGN(const int64_t id, instance_.jobs().Create(std::move(statement), stop));
    TM_ASSIGN(const JobView job, instance_.jobs().View(id));
    return AsJson(JobJson(job, history_, instance_.budgets().meters()), 201);
  }
  if (path == "/api/check" && request.method == "POST") {
    TM_ASSIGN(const std::string text, StatementIn(request.read_body()));
    const auto statement = ParseJobStatement(text);
    return AsJson(FindingsJson(statement ? instance_.Check(*statement, stop)
                                         : Findings{{statement.error()}}));
  }
  if (!ConsumePrefix(path, "/api/jobs/")) return NoSuchRoute(request);
  const size_t slash = std::min(path.find('/'), path.size());
  const auto id = ParseNumber<int64_t>(path.substr(0, slash));
  return id ? AnswerJob(request, *id, path.substr(slash), stop) : NoSuchRoute(request);
}

Result<Response> Site::AnswerJob(const Request& request, int64_t id, std::string_view verb,
                                 const std::stop_token& stop) {
  Jobs& jobs = instance_.jobs();
  if (verb.empty() != (request.method == "GET")) return NoSuchRoute(request);
  if (verb == "/pause") {
    TM_TRY(jobs.Pause(id, stop));
  } else if (verb == "/resume") {
    TM_TRY(jobs.Resume(id, stop));
  } else if (verb == "/cancel") {
    TM_TRY(jobs.Cancel(id, stop));
  } else if (verb == "/rescan") {
    TM_ASSIGN(const AlterChangefeed rescan, ParseRescan(id, request.read_body()));
    TM_TRY(jobs.Alter(id, rescan, stop));
  } else if (!verb.empty()) {
    return NoSuchRoute(request);
  }
  TM_ASSIGN(const JobView job, jobs.View(id));
  return AsJson(JobJson(job, history_, instance_.budgets().meters()));
}

}  // namespace tidemark::web
