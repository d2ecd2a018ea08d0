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
    if (ParseNumber<int64_t>(digits)) return ParseExpression(rest[0].text);
  }
  return SqlError(sqlstate::kSyntaxError, "expected one job's id",
                  "write " + std::string(form) + "; SHOW CHANGEFEED JOBS lists the ids");
}

}  // namespace

bool IsJobListing(Tokens tokens) {
  return tokens.size() > 1 && tokens[0].Is("show") &&
         (tokens[1].Is("changefeed") || tokens[1].Is("jobs") || tokens[1].Is("job") ||
          tokens[1].Is("workers") || tokens[1].Is("captures"));
}

Result<ast::JobListing> ParseJobListing(Tokens tokens) {
  using Of = ast::JobListing::Of;
  if (tokens.size() == 2 && tokens[1].Is("workers")) return ast::JobListing{.of = Of::kWorkers};
  if (tokens.size() == 2 && tokens[1].Is("captures")) return ast::JobListing{.of = Of::kCaptures};
  const Tokens rest = tokens.subspan(tokens[1].Is("changefeed") ? 2 : 1);
  if (rest.size() == 1 && rest[0].Is("jobs")) return ast::JobListing();
  if (rest.empty() || !rest[0].Is("job")) {
    return SqlError(sqlstate::kSyntaxError, "this is no form of SHOW",
                    "write SHOW CHANGEFEED JOBS, SHOW CHANGEFEED JOB id, SHOW CAPTURES, "
                    "SHOW WORKERS, or SELECT ... FROM [SHOW CHANGEFEED JOBS] WHERE ...");
  }
  TM_ASSIGN(ast::Expr id, IdOf(rest.subspan(1), "SHOW CHANGEFEED JOB id"));
  return ast::JobListing{std::move(id)};
}

std::optional<Action> JobActionOf(Tokens tokens) {
  if (tokens[0].Is("pause")) return Action::kPause;
  if (tokens[0].Is("resume")) return Action::kResume;
  if (tokens[0].Is("cancel")) return Action::kCancel;
  if (tokens[0].Is("cutover")) return Action::kCutOver;
  const bool alters = tokens.size() > 1 && tokens[0].Is("alter") && tokens[1].Is("changefeed");
  return alters ? std::optional(Action::kAlter) : std::nullopt;
}

Result<ast::ControlJob> ParseJobControl(Action action, std::string_view text, Tokens tokens) {
  ast::ControlJob control{action};
  if (action == Action::kAlter) {
    TM_ASSIGN(control.id,
              IdOf(tokens.subspan(2, tokens.size() > 2 ? 1 : 0), "ALTER CHANGEFEED id ..."));
    control.alteration = text;
  } else {
    const bool names_job = tokens.size() > 1 && tokens[1].Is("job");
    TM_ASSIGN(control.id, IdOf(names_job ? tokens.subspan(2) : Tokens(),
                               "PAUSE, RESUME, CANCEL or CUTOVER, then JOB id"));
  }
  return control;
}

}  // namespace tidemark::sql
