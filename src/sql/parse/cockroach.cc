#include "sql/parse/cockroach.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

Error Lacking(std::string_view feature, std::string remedy) {
  return SqlError(sqlstate::kUnsupported, fmt::format("Tidemark does not have {}", feature),
                  std::move(remedy));
}

// Reads the dotted name that follows CLUSTER SETTING, and leaves the rest in `tokens`.
std::string TakeSettingName(std::span<const Token>& tokens) {
  std::string name;
  for (tokens = tokens.subspan(3); !tokens.empty(); tokens = tokens.subspan(1)) {
    if (name.empty() || name.ends_with('.') ? !tokens[0].is_name() : !tokens[0].Is(".")) break;
    name += tokens[0].text;
  }
  return name;
}

Error NoSuchClusterSetting(const std::string& name) {
  const char* remedy =
      "flags and a feed's options take their place; see docs/reference/statement.md";
  if (name == "changefeed.protect_timestamp.max_age")
    remedy = "give each feed gc_protect_expires_after";
  if (name.starts_with("changefeed.memory.")) remedy = "start the server with --max-memory";
  return Lacking("the cluster setting " + Abbreviate(name, 100), remedy);
}

}  // namespace

bool IsConnectionControl(std::span<const Token> tokens) {
  return (tokens[0].Is("create") || tokens[0].Is("alter") || tokens[0].Is("drop")) &&
         StartsWith(tokens.subspan(1), {"external", "connection"});
}

// No error quotes the statement, since its URI may be a secret.
Result<ast::ControlConnection> ParseConnectionControl(std::span<const Token> tokens) {
  using enum ast::ControlConnection::Action;
  ast::ControlConnection control{tokens[0].Is("create")  ? kCreate
                                 : tokens[0].Is("alter") ? kAlter
                                                         : kDrop};
  std::span<const Token> rest = tokens.subspan(3);
  control.is_optional = control.action == kCreate ? Consume(rest, {"if", "not", "exists"})
                                                  : Consume(rest, {"if", "exists"});
  const bool has_uri = rest.size() == 3 && rest[1].Is("as") && rest[2].is_quoted();
  if ((control.action == kDrop ? rest.size() != 1 : !has_uri) ||
      !(rest[0].is_name() || rest[0].is_quoted())) {
    return SqlError(sqlstate::kSyntaxError, "this is no statement about an external connection",
                    "write CREATE or ALTER EXTERNAL CONNECTION name AS 'uri', or DROP EXTERNAL "
                    "CONNECTION name; put a name with a hyphen in quotes");
  }
  control.name = rest[0].text;
  if (has_uri) control.uri = rest[2].text;
  return control;
}

bool IsClusterSetting(std::span<const Token> tokens) {
  return (tokens[0].Is("set") || tokens[0].Is("reset") || tokens[0].Is("show")) &&
         StartsWith(tokens.subspan(1), {"cluster", "setting"});
}

Result<ast::NoEffect> ParseClusterSetting(std::span<const Token> tokens) {
  const bool sets = tokens[0].Is("set");
  const std::string name = TakeSettingName(tokens);
  const bool has_value = tokens.size() > 1 && (tokens[0].Is("=") || tokens[0].Is("to"));
  if (name.empty() || (sets ? !has_value : !tokens.empty())) {
    return SqlError(sqlstate::kSyntaxError, "this is no statement about a cluster setting",
                    "write SET CLUSTER SETTING name = value");
  }
  // Scripts set these before any feed, to turn on or to tune what Tidemark has no need of.
  constexpr std::array kNeedless{"kv.rangefeed.",         "kv.closed_timestamp.",
                                 "kvadmission.rangefeed", "cluster.organization",
                                 "enterprise.license",    "server.child_metrics.enabled"};
  if (std::ranges::none_of(kNeedless, [&](const char* start) { return name.starts_with(start); }))
    return NoSuchClusterSetting(name);
  return ast::NoEffect{
      "SET CLUSTER SETTING",
      Abbreviate(name, 100) + " steers a CockroachDB cluster and has no effect here"};
}

Result<std::string> QueryForClusterSetting(std::span<const Token> tokens) {
  const std::string name = TakeSettingName(tokens);
  if (name != "kv.rangefeed.enabled" || !tokens.empty()) return NoSuchClusterSetting(name);
  return "SELECT true AS " + Enclose(name, '"');
}

Status RefuseWhatIsLacking(std::span<const Token> tokens) {
  const auto has_at = [&](size_t place, std::initializer_list<std::string_view> words) {
    return place < tokens.size() &&
           std::ranges::any_of(
               words, [&](std::string_view word) { return tokens[place].Is(word); });
  };
  const auto names_schedule = [&](size_t place) {
    return has_at(place, {"schedule", "schedules"});
  };
  if (has_at(0, {"create", "alter", "drop", "show", "pause", "resume", "cancel"}) &&
      (names_schedule(1) ||
       (has_at(1, {"create", "backup", "all", "running", "paused"}) && names_schedule(2)) ||
       (has_at(1, {"create"}) && has_at(2, {"all"}) && names_schedule(3)) ||
       (has_at(1, {"jobs"}) && has_at(2, {"for"}) && names_schedule(3)))) {
    return Lacking("schedules", "have cron run a feed with initial_scan='only'");
  }
  if (has_at(0, {"grant", "revoke"}) || StartsWith(tokens, {"alter", "default", "privileges"}) ||
      (has_at(0, {"show"}) && has_at(1, {"grants", "users", "roles"}))) {
    return Lacking("users or privileges", "whoever has the server's password may do all");
  }
  if (has_at(0, {"backup", "restore", "import", "export"}))
    return Lacking("BACKUP, RESTORE, IMPORT or EXPORT", "use COPY, or initial_scan='only'");
  if (StartsWith(tokens, {"check", "external"})) {
    return Lacking("CHECK EXTERNAL CONNECTION",
                   "CREATE EXTERNAL CONNECTION reaches the sink, and so does tidemark check");
  }
  if (has_at(0, {"use"})) return Lacking("USE", "a server has one database");
  return {};
}

}  // namespace tidemark::sql
