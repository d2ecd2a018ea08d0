#include "web/api.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/dump_json.h"
#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/time_literal.h"
#include "web/draft_json.h"
#include "web/job_json.h"
#include "web/source_json.h"

namespace tidemark::web {
namespace {

Response AsJson(const Json& body, int status = 200) {
  return {status, DumpJson(body) + "\n", "application/json"};
}

Response NoSuchRoute(std::string_view method) {
  return Refusal(404, {fmt::format("there is nothing to {} at this path", method),
                       "GET or POST /api/jobs; or POST /api/jobs/ID/pause, resume, cancel, alter, "
                       "rescan or replay"});
}

int StatusOf(const Error& error, std::string_view path) {
  if (!error.is_permanent()) return 503;
  if (!path.starts_with("/api/jobs/")) return 400;
  if (error.sqlstate == sqlstate::kUnknownObject) return 404;
  const bool has_body =
      path.ends_with("/rescan") || path.ends_with("/alter") || path.ends_with("/replay");
  return has_body && error.sqlstate != sqlstate::kWrongState ? 400 : 409;
}

// Reads a body that is an object of strings: `required`, and perhaps `optional`.
Result<std::map<std::string, std::string>> ReadMembers(const Request& request, const char* required,
                                                       const char* optional,
                                                       std::string_view example) {
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    return depth <= 1;
  };
  const Json json = Json::parse(request.read_body(), is_shallow, false);
  if (json.is_object() && json.contains(required) &&
      json.size() == 1 + (optional == nullptr ? 0 : json.count(optional)) &&
      std::ranges::all_of(json, &Json::is_string)) {
    return json.get<std::map<std::string, std::string>>();
  }
  return Error{fmt::format("the body is not an object with only a string {}{}", required,
                           optional == nullptr ? "" : fmt::format(", and perhaps {}", optional)),
               fmt::format("send {}", example)};
}

Result<std::string> ReadStatement(const Request& request) {
  TM_ASSIGN(auto body, ReadMembers(request, "statement", nullptr,
                                   R"({"statement": "CREATE CHANGEFEED ..."})"));
  return body["statement"];
}

Result<CreateChangefeed> ParseJobStatement(const std::string& text) {
  TM_ASSIGN(CreateChangefeed statement, ParseCreateChangefeed(text));
  if (!statement.sink_uri) return Error{"a job needs a sink", "add INTO 'uri'"};
  return statement;
}

Result<AlterChangefeed> ReadRescan(int64_t id, const Request& request) {
  TM_ASSIGN(auto body,
            ReadMembers(request, "table", "where", R"({"table": "orders", "where": "id > 7"})"));
  TM_ASSIGN(const Targets named, ParseTargets(body["table"]));
  if (named.items.size() != 1) return Error{"a rescan takes one table", "send a request for each"};
  return ParseAlterChangefeed(fmt::format("ALTER CHANGEFEED {} RESCAN TABLE {}{}{}", id,
                                          named.items.front().ToString(true),
                                          body["where"].empty() ? "" : " WHERE ", body["where"]));
}

Result<AlterChangefeed> ReadAlteration(int64_t id, const Request& request) {
  TM_ASSIGN(auto body,
            ReadMembers(request, "clauses", nullptr, R"({"clauses": "SET resolved='5s'"})"));
  return ParseAlterChangefeed(fmt::format("ALTER CHANGEFEED {} {}", id, body["clauses"]));
}

Result<ReplayRequest> ReadReplay(int64_t id, const Request& request) {
  TM_ASSIGN(auto body, ReadMembers(request, "from", "sink", R"({"from": "-10m"})"));
  TM_ASSIGN(const Timestamp from, ParsePastTime(body["from"]));
  return ReplayRequest{id, from,
                       body.contains("sink") ? std::optional(body["sink"]) : std::nullopt};
}

// Takes a job's id or name from the start of `path`.
Result<int64_t> TakeJob(std::string_view& path, Jobs& jobs) {
  const std::string_view job = path.substr(0, path.find('/'));
  path.remove_prefix(job.size());
  const auto id = ParseNumber<int64_t>(job);
  return id ? *id : jobs.FindNamed(job);
}

}  // namespace

Response Api::Answer(const Request& request, const std::stop_token& stop) {
  const Result<Response> response =
      request.method == "GET" ? Get(request.path, stop) : Post(request.path, request, stop);
  return response ? *response : Refusal(StatusOf(response.error(), request.path), response.error());
}

Result<Response> Api::Get(std::string_view path, const std::stop_token& stop) {
  Jobs& jobs = instance_.jobs();
  if (path == "/api/jobs" || path == "/api/source") {
    TM_ASSIGN(const std::vector<JobView> all, jobs.List());
    return AsJson(path == "/api/jobs" ? ListJson(all, history_) : SourceJson(instance_, all));
  }
  if (path == "/api/tables") {
    TM_ASSIGN(Inventory inventory, instance_.database().TakeInventory(stop));
    return AsJson(InventoryJson(std::move(inventory)));
  }
  if (path == "/api/sinks") return AsJson(SinksJson(instance_.database().traits()));
  if (path == "/api/options") return AsJson(OptionsJson());
  if (!ConsumePrefix(path, "/api/jobs/")) return NoSuchRoute("GET");
  TM_ASSIGN(const int64_t id, TakeJob(path, jobs));
  if (path.empty()) return ShowJob(id);
  if (path != "/tables") return NoSuchRoute("GET");
  TM_ASSIGN(const JobView job, jobs.View(id));
  return AsJson(JobTablesJson(job, instance_.budgets().meters()));
}

Result<Response> Api::Post(std::string_view path, const Request& request,
                           const std::stop_token& stop) {
  if (ConsumePrefix(path, "/api/jobs/")) {
    TM_ASSIGN(const int64_t id, TakeJob(path, instance_.jobs()));
    return PostToJob(id, path, request, stop);
  }
  if (path != "/api/jobs" && path != "/api/check" && path != "/api/preview")
    return NoSuchRoute("POST");
  TM_ASSIGN(const std::string text, ReadStatement(request));
  Result<CreateChangefeed> statement = ParseJobStatement(text);
  if (path == "/api/check") {
    return AsJson(FindingsJson(statement ? instance_.Check(*statement, stop)
                                         : Findings{{statement.error()}}));
  }
  if (path == "/api/preview") {
    const Result<Preview> preview =
        statement ? instance_.PreviewOf(*statement, stop) : statement.error();
    return AsJson(PreviewJson(preview ? *preview : Preview{.problems = {preview.error()}}));
  }
  TM_TRY(statement);
  TM_ASSIGN(const int64_t id, instance_.jobs().Create(*std::move(statement), stop));
  return ShowJob(id, 201);
}

Result<Response> Api::PostToJob(int64_t id, std::string_view step, const Request& request,
                                const std::stop_token& stop) {
  Jobs& jobs = instance_.jobs();
  if (step == "/pause") {
    TM_TRY(jobs.Pause(id, stop));
  } else if (step == "/resume") {
    TM_TRY(jobs.Resume(id, stop));
  } else if (step == "/cancel") {
    TM_TRY(jobs.Cancel(id, stop));
  } else if (step == "/rescan" || step == "/alter") {
    TM_ASSIGN(const AlterChangefeed alteration,
              step == "/alter" ? ReadAlteration(id, request) : ReadRescan(id, request));
    TM_TRY(jobs.AlterRunning(id, alteration, stop));
  } else if (step == "/replay") {
    TM_ASSIGN(const ReplayRequest replay, ReadReplay(id, request));
    TM_ASSIGN(const int64_t created, instance_.Replay(replay, stop));
    return ShowJob(created, 201);
  } else {
    return NoSuchRoute("POST");
  }
  return ShowJob(id);
}

Result<Response> Api::ShowJob(int64_t id, int status) {
  TM_ASSIGN(const JobView job, instance_.jobs().View(id));
  return AsJson(JobJson(job, history_, instance_.budgets().meters()), status);
}

}  // namespace tidemark::web
