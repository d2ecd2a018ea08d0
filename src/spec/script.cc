#include "spec/script.h"

#include "spec/statement.h"
#include "sql/parser.h"

namespace tidemark {

Result<std::vector<sql::ast::Statement>> ParseClientScript(std::string_view script) {
  namespace ast = sql::ast;
  TM_ASSIGN(auto statements, sql::ParseScript(script));
  for (const ast::Statement& statement : statements) {
    const auto* copy = std::get_if<ast::CopyTo>(&statement);
    const auto* feed = copy != nullptr ? std::get_if<ast::FeedStatement>(&copy->query)
                                       : std::get_if<ast::FeedStatement>(&statement);
    if (feed != nullptr) TM_TRY(ParseCreateChangefeed(feed->text));
    const auto* control = std::get_if<ast::ControlJob>(&statement);
    if (control != nullptr && control->action == ast::ControlJob::Action::kAlter) {
      TM_TRY(ParseAlterChangefeed(control->alteration));
    }
  }
  return statements;
}

}  // namespace tidemark
