#include "sql/parse/job_statements.h"

#include "base/text.h"
#include "sql/parser.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

using Tokens = std::span<const Token>;
using Action = ast::ControlJob::Action;

// Reads a job's id. `rest` must be one token: a number, a number in quotes, or a parameter.
Result<ast::Expr> IdOf(Tokens rest, std::string_view form) {
  if (rest.size() == 1) {
    std::string_view digits = rest[0].text;
    if (rest[0].kind == Token::Kind::kSymbol) ConsumePrefix(digits, "$");
    if (ParseNumber<int64_t>(digits)) return ParseExpression(rest[0].text + "::int8");
  }
  return SqlError(
      sqlstate::kSyntaxError, "expected one job's id or name",
      "write " + std::string(form) +
          "; SHOW CHANGEFEED JOBS lists the jobs, and a name with odd characters needs quotes");
}

// Reads what follows JOB or JOBS: an id or a name, or a query for ids.
Result<ast::JobIds> IdsOf(Tokens rest, bool is_query, std::string_view form,
                          const ParseQuery& parse_query) {
  if (is_query) {
    TM_ASSIGN(ast::Select query, parse_query(rest));
    return ast::JobIds{std::make_shared<const ast::Select>(std::move(query))};
  }
  if (rest.size() == 1 && (rest[0].is_name() || rest[0].is_quoted()) &&
      !ParseNumber<int64_t>(rest[0].text)) {
    return ast::JobIds{.is_one = true, .name = rest[0].text};
  }
  TM_ASSIGN(ast::Expr id, IdOf(rest, form));
  const ast::Select query{.targets = {{"", std::move(id)}}};
  return ast::JobIds{std::make_shared<const ast::Select>(query), true};
}

bool IsQuery(Tokens tokens) {
  return !tokens.empty() && (tokens[0].Is("(") || tokens[0].Is("select") || tokens[0].Is("with") ||
                             tokens[0].Is("values"));
}

Error NoFormOfShow() {
  return SqlError(sqlstate::kSyntaxError, "this is no form of SHOW",
                  "write SHOW CHANGEFEED JOBS, SHOW CHANGEFEED JOB id, SHOW JOB WHEN COMPLETE id, "
                  "SHOW CAPTURES, SHOW WORKERS, SHOW EXTERNAL CONNECTIONS, or SELECT ... FROM "
                  "[SHOW CHANGEFEED JOBS] WHERE ...");
}

// `rest` follows SHOW.
Result<ast::JobListing> ParseConnectionListing(Tokens rest) {
  const bool shows_statements = Consume(rest, {"create"});
  ast::JobListing listing{.of = shows_statements ? ast::JobListing::Of::kConnectionStatements
                                                 : ast::JobListing::Of::kConnections};
  if (shows_statements) Consume(rest, {"all"});
  if (Consume(rest, {"external", "connections"}) && rest.empty()) return listing;
  if (!Consume(rest, {"external", "connection"}) || rest.size() != 1) return NoFormOfShow();
  listing.name = rest[0].text;
  return listing;
}

bool IsConnectionListing(Tokens tokens) {
  return StartsWith(tokens, {"show", "external"}) ||
         StartsWith(tokens, {"show", "create", "external"}) ||
         StartsWith(tokens, {"show", "create", "all", "external"});
}

}  // namespace

bool IsJobListing(Tokens tokens) {
  return tokens.size() > 1 && tokens[0].Is("show") &&
         (tokens[1].Is("changefeed") || tokens[1].Is("jobs") || tokens[1].Is("job") ||
          tokens[1].Is("workers") || tokens[1].Is("captures") || IsConnectionListing(tokens));
}

Result<ast::JobListing> ParseJobListing(Tokens tokens, const ParseQuery& parse_query) {
  using Of = ast::JobListing::Of;
  Tokens rest = tokens.subspan(1);
  if (rest.size() == 1 && rest[0].Is("workers")) return ast::JobListing{.of = Of::kWorkers};
  if (rest.size() == 1 && rest[0].Is("captures")) return ast::JobListing{.of = Of::kCaptures};
  if (IsConnectionListing(tokens)) return ParseConnectionListing(rest);
  Consume(rest, {"changefeed"});
  const bool is_query = Consume(rest, {"jobs"});
  ast::JobListing listing;
  if (is_query && rest.empty()) return listing;
  if (!is_query && !Consume(rest, {"job"})) return NoFormOfShow();
  listing.awaits_end = Consume(rest, {"when", "complete"});
  if (is_query && !IsQuery(rest)) return NoFormOfShow();
  TM_ASSIGN(listing.ids, IdsOf(rest, is_query, "SHOW CHANGEFEED JOB id", parse_query));
  return listing;
}

std::optional<Action> JobActionOf(Tokens tokens) {
  if (tokens[0].Is("pause")) return Action::kPause;
  if (tokens[0].Is("resume")) return Action::kResume;
  if (tokens[0].Is("cancel")) return Action::kCancel;
  if (tokens[0].Is("cutover")) return Action::kCutOver;
  return StartsWith(tokens, {"alter", "changefeed"}) ? std::optional(Action::kAlter) : std::nullopt;
}

Result<ast::ControlJob> ParseJobControl(Action action, std::string_view text, Tokens tokens,
                                        const ParseQuery& parse_query) {
  ast::ControlJob control{action};
  if (action == Action::kAlter) {
    TM_ASSIGN(control.ids, IdsOf(tokens.subspan(2, tokens.size() > 2 ? 1 : 0), false,
                                 "ALTER CHANGEFEED id ...", parse_query));
    control.alteration = text;
    return control;
  }
  Tokens rest = tokens.subspan(1);
  const bool takes_many = action != Action::kCutOver;
  if (takes_many && rest.size() == 3 && StartsWith(rest, {"all", "changefeed", "jobs"}))
    return control;
  if (action == Action::kPause && rest.size() > 4 && rest.back().is_quoted() &&
      StartsWith(rest.last(4), {"with", "reason", "="})) {
    control.reason = rest.back().text;
    rest = rest.first(rest.size() - 4);
  }
  const bool is_query = takes_many && Consume(rest, {"jobs"}) && IsQuery(rest);
  if (!is_query && !Consume(rest, {"job"})) rest = {};
  TM_ASSIGN(control.ids, IdsOf(rest, is_query,
                               "PAUSE, RESUME, CANCEL or CUTOVER, then JOB id; or one of the first "
                               "three, then JOBS (SELECT ...) or ALL CHANGEFEED JOBS",
                               parse_query));
  return control;
}

}  // namespace tidemark::sql
