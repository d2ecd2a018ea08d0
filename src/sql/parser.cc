// Finds what CockroachDB adds to PostgreSQL's grammar, and gives the rest to libpg_query.

#include "sql/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/lexer.h"
#include "sql/parse/cockroach.h"
#include "sql/parse/convert.h"
#include "sql/parse/families.h"
#include "sql/parse/job_statements.h"
#include "sql/parse/nesting.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

using Tokens = std::span<const Token>;
using Words = std::initializer_list<std::string_view>;

// The index at which `words` first appear, or the size of `tokens`.
size_t Find(Tokens tokens, Words words) {
  return std::ranges::search(tokens, words, &Token::Is).begin() - tokens.begin();
}

// Counts the tokens before the first unmatched closing bracket, or before the first of `ends` that
// is outside brackets.
size_t CountUntil(Tokens tokens, Words ends) {
  int depth = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    depth += tokens[at].Is("(") ? 1 : tokens[at].Is(")") ? -1 : 0;
    const auto matches = [&](std::string_view end) { return tokens[at].Is(end); };
    if (depth < 0 || (depth == 0 && std::ranges::any_of(ends, matches))) return at;
  }
  return tokens.size();
}

bool IsChangefeed(Tokens tokens) {
  return StartsWith(tokens, {"create", "changefeed"}) ||
         StartsWith(tokens, {"experimental", "changefeed"});
}

// Parses one statement. Takes out the clauses that PostgreSQL's grammar lacks, gives the remaining
// text to libpg_query, and adds those clauses to the result.
class StatementParser {
 public:
  // `tokens` are those of one statement in `script`, and not empty.
  StatementParser(std::string_view script, Tokens tokens)
      : script_(script), tokens_(tokens), text_(TextOf(tokens)) {}

  Result<ast::Statement> Parse() {
    if (IsChangefeed(tokens_))
      return ast::Statement(ast::FeedStatement{std::string(TextOf(tokens_))});

    if (NestingOf(tokens_) > kNestingMax) {
      return SqlError(sqlstate::kTooComplex,
                      fmt::format("the statement nests more than {} deep", kNestingMax),
                      "use fewer brackets and operators in one expression");
    }
    TM_TRY(RefuseWhatIsLacking(tokens_));
    if (IsConnectionControl(tokens_)) return ToStatement(ParseConnectionControl(tokens_));
    if (IsClusterSetting(tokens_)) return ClusterSetting();
    if (IsJobListing(tokens_)) return ShowJobs();
    if (const auto action = JobActionOf(tokens_))
      return ToStatement(ParseJobControl(*action, TextOf(tokens_), tokens_, QueryParser()));
    if (StartsWith(tokens_, {"copy", "("}) && IsChangefeed(tokens_.subspan(2))) return CopyFeed();
    if (StartsWith(tokens_, {"show", "tables"})) return Show(ast::ShowCatalog::Kind::kTables);
    if (StartsWith(tokens_, {"show", "columns"})) return Show(ast::ShowCatalog::Kind::kColumns);
    if (StartsWith(tokens_, {"show", "ranges"})) return Show(ast::ShowCatalog::Kind::kRanges);
    if (StartsWith(tokens_, {"alter", "table"}) &&
        Find(tokens_, {"split", "at"}) < tokens_.size()) {
      return Split();
    }
    if (StartsWith(tokens_, {"create", "table"}) || StartsWith(tokens_, {"alter", "table"})) {
      return Definition();
    }
    return Query();
  }

 private:
  template <typename Kind>
  static Result<ast::Statement> ToStatement(Result<Kind> parsed) {
    if (!parsed) return std::move(parsed).error();
    return ast::Statement(*std::move(parsed));
  }

  Result<ast::Statement> ClusterSetting() {
    if (!tokens_[0].Is("show")) return ToStatement(ParseClusterSetting(tokens_));
    TM_ASSIGN(text_, QueryForClusterSetting(tokens_));
    return ParseAsPostgres();
  }

  Result<ast::Statement> ShowJobs() const {
    ast::Select select{.targets = {{"", {ast::Expr::Kind::kStar}}}};
    TM_ASSIGN(select.jobs, ParseJobListing(tokens_, QueryParser()));
    return ast::TableStatement(std::move(select));
  }

  ParseQuery QueryParser() const {
    return [this](Tokens query) -> Result<ast::Select> {
      while (query.size() > 2 && query[0].Is("(") &&
             CountUntil(query.subspan(1), {}) == query.size() - 2) {
        query = query.subspan(1, query.size() - 2);
      }
      TM_ASSIGN(ast::Statement statement, StatementParser(script_, query).Query());
      auto* select = std::get_if<ast::Select>(std::get_if<ast::TableStatement>(&statement));
      if (select != nullptr && !select->locks) return std::move(*select);
      return SqlError(sqlstate::kSyntaxError, "expected a SELECT of jobs' ids",
                      "write (SELECT job_id FROM [SHOW CHANGEFEED JOBS] WHERE ...)");
    };
  }

  // Parses FROM [SHOW ...], or WITH name AS (SHOW ...), and leaves libpg_query a table's name in
  // its place. The listing's alias is that name.
  Result<std::optional<ast::JobListing>> TakeJobListing() {
    std::optional<ast::JobListing> listing;
    const bool is_named = tokens_.size() > 5 && tokens_[0].Is("with") && tokens_[1].is_name() &&
                          StartsWith(tokens_.subspan(2), {"as", "(", "show"});
    const size_t start = is_named ? 4 : Find(tokens_, {"from", "["}) + 2;
    if (start > tokens_.size()) return listing;
    const Tokens rest = tokens_.subspan(start);
    const Tokens inner = rest.first(is_named ? CountUntil(rest, {}) : Find(rest, {"]"}));
    const Error lacking = Lacks("this statement as a table",
                                "write FROM [SHOW CHANGEFEED JOBS], or one WITH x AS (SHOW "
                                "CHANGEFEED JOBS) before a SELECT");
    if (inner.size() == rest.size() || !IsJobListing(inner)) return lacking;
    if (is_named && StartsWith(rest.subspan(inner.size() + 1), {","})) return lacking;
    TM_ASSIGN(listing, ParseJobListing(inner, [&](Tokens /*query*/) { return Error(lacking); }));
    listing->alias = is_named ? CutToName(tokens_[1].text) : "jobs";
    if (is_named) Replace(tokens_.first(start + inner.size() + 1));
    if (!is_named) Replace(tokens_.subspan(start - 1, inner.size() + 2), " jobs");
    return listing;
  }

  std::string_view TextOf(Tokens part) const {
    if (part.empty()) return "";
    return script_.substr(part.front().start, part.back().end - part.front().start);
  }

  // Overwrites `part` in the text for libpg_query. The length stays the same, so that an error's
  // position is also right in the user's text.
  void Replace(Tokens part, std::string with = "") {
    with.resize(TextOf(part).size(), ' ');
    text_.replace(part.front().start - tokens_.front().start, with.size(), with);
  }

  // [TABLE] [[database.]schema.]table
  static Result<TableName> OneTable(Tokens part) {
    if (StartsWith(part, {"table"})) part = part.subspan(1);
    TableName name;
    for (; !part.empty() && part[0].is_name() && name.parts.size() < 3; part = part.subspan(2)) {
      name.parts.emplace_back(CutToName(part[0].text));
      if (part.size() == 1) return name;
      if (!part[1].Is(".")) break;
    }
    return SqlError(sqlstate::kSyntaxError, "name one table");
  }

  Result<ast::Statement> Show(ast::ShowCatalog::Kind kind) const {
    using enum ast::ShowCatalog::Kind;
    ast::ShowCatalog show{kind};
    if (kind != kTables && StartsWith(tokens_.subspan(2), {"from"})) {
      TM_ASSIGN(show.table, OneTable(tokens_.subspan(3)));
    } else if (tokens_.size() > 2 || kind == kColumns) {
      return SqlError(sqlstate::kSyntaxError, "this is no form of SHOW",
                      "write SHOW TABLES, SHOW COLUMNS FROM t, or SHOW RANGES [FROM TABLE t]");
    }
    return ast::TableStatement(std::move(show));
  }

  Result<ast::Statement> Split() {
    const size_t at = Find(tokens_, {"split", "at", "values"});
    if (at == tokens_.size()) {
      return SqlError(sqlstate::kSyntaxError, "SPLIT AT needs VALUES",
                      "write ALTER TABLE t SPLIT AT VALUES (100), (200)");
    }
    ast::SplitTable split;
    TM_ASSIGN(split.name, OneTable(tokens_.subspan(2, at - 2)));
    Replace(tokens_.first(at + 2));
    TM_ASSIGN(ast::Statement values, ParseAsPostgres());
    ast::Select& select = std::get<ast::Select>(std::get<ast::TableStatement>(values));
    if (select.limit || select.offset) return Lacks("LIMIT in SPLIT AT");
    split.keys = std::move(select.values);
    return ast::TableStatement(std::move(split));
  }

  Result<ast::Statement> CopyFeed() {
    const Tokens inner = tokens_.subspan(2, CountUntil(tokens_.subspan(2), {}));
    ast::FeedStatement feed{std::string(TextOf(inner))};
    Replace(inner, "SELECT");
    TM_ASSIGN(ast::Statement copy, ParseAsPostgres());
    std::get<ast::CopyTo>(copy).query = std::move(feed);
    return copy;
  }

  Result<ast::Statement> Definition() {
    TM_ASSIGN(FamilyClauses families, FindFamilyClauses(tokens_));
    for (const Tokens place : families.places) Replace(place);
    TM_ASSIGN(ast::Statement statement, ParseAsPostgres());
    const auto assign = [&](ast::ColumnDefinition& column) {
      if (auto entry = families.family_of.extract(column.name)) column.family = entry.mapped();
    };
    auto* table = std::get_if<ast::TableStatement>(&statement);
    if (auto* create = std::get_if<ast::CreateTable>(table)) {
      std::ranges::for_each(create->columns, assign);
    } else if (auto* alter = std::get_if<ast::AlterTable>(table)) {
      std::ranges::for_each(alter->alterations, assign, &ast::Alteration::column);
    }
    if (families.family_of.empty()) return statement;
    return SqlError(sqlstate::kUnknownColumn,
                    fmt::format("a family names the column \"{}\", which does not exist",
                                families.family_of.begin()->first));
  }

  Result<ast::Statement> Query() {
    const bool upsert = tokens_[0].Is("upsert");
    if (upsert) Replace(tokens_.first(1), "INSERT");
    TM_ASSIGN(std::optional<ast::Expr> as_of, TakeAsOf());
    TM_ASSIGN(std::optional<ast::JobListing> jobs, TakeJobListing());
    TM_ASSIGN(ast::Statement statement, ParseAsPostgres());

    auto* copy = std::get_if<ast::CopyTo>(&statement);
    auto* table = copy != nullptr ? std::get_if<ast::TableStatement>(&copy->query)
                                  : std::get_if<ast::TableStatement>(&statement);
    auto* insert = std::get_if<ast::Insert>(table);
    if (upsert && insert != nullptr) {
      if (insert->on_conflict != ast::Insert::OnConflict::kFail) {
        return SqlError(sqlstate::kSyntaxError, "UPSERT takes no ON CONFLICT", "write INSERT");
      }
      insert->on_conflict = ast::Insert::OnConflict::kUpsert;
    }
    auto* select = insert != nullptr ? &insert->source : std::get_if<ast::Select>(table);
    if (jobs) {
      if (select == nullptr || !select->table || select->table->name != TableName{{jobs->alias}}) {
        return Lacks("a listing of jobs here", "put it after the FROM of a SELECT");
      }
      jobs->alias = std::exchange(select->table, std::nullopt)->alias;
      select->jobs = std::move(jobs);
    }
    if (!as_of) return statement;
    if (select == nullptr || !select->table || select->locks) {
      return Lacks("AS OF SYSTEM TIME here",
                   "put it after the FROM of a SELECT that locks nothing");
    }
    select->as_of = std::move(as_of);
    return statement;
  }

  Result<std::optional<ast::Expr>> TakeAsOf() {
    std::optional<ast::Expr> time;
    const Words words{"as", "of", "system", "time"};
    const Tokens clause = tokens_.subspan(Find(tokens_, words));
    if (clause.empty()) return time;
    if (Find(clause.subspan(1), words) < clause.size() - 1) {
      return SqlError(sqlstate::kSyntaxError, "the statement has AS OF SYSTEM TIME twice");
    }
    const size_t length =
        CountUntil(clause.subspan(4), {"where", "group", "having", "order", "limit", "offset",
                                       "fetch", "for", "on", "returning"});
    TM_ASSIGN(time, ParseExpression(TextOf(clause.subspan(4, length))));
    Replace(clause.first(4 + length));
    return time;
  }

  Result<ast::Statement> ParseAsPostgres() const {
    const PgQueryProtobufParseResult parsed = pg_query_parse_protobuf(text_.c_str());
    auto statement = parsed.error != nullptr
                         ? SyntaxError(*parsed.error)
                         : Convert(*Unpack<PgQuery__ParseResult>(pg_query__parse_result__descriptor,
                                                                 parsed.parse_tree));
    pg_query_free_protobuf_parse_result(parsed);
    if (statement || parsed.error != nullptr || !ReadsCatalogs()) return statement;
    return NoCatalogs();
  }

  // Whether the statement reads pg_catalog, as psql's \d commands do.
  bool ReadsCatalogs() const { return Find(tokens_, {"from", "pg_catalog", "."}) < tokens_.size(); }

  Result<ast::Statement> Convert(const PgQuery__ParseResult& tree) const {
    if (tree.n_stmts != 1) {
      return SqlError(sqlstate::kSyntaxError, "this is only part of a statement");
    }
    const Node& node = *tree.stmts[0]->stmt;
    ExprConverter expressions(text_);
    for (const auto convert : {ConvertQuery, ConvertDefinition}) {
      TM_ASSIGN(auto statement, convert(node, expressions));
      if (statement) return *std::move(statement);
    }
    TM_ASSIGN(auto utility, ConvertUtility(node, expressions));
    if (utility) return *std::move(utility);
    if (TM_IS(node, INDEX_STMT)) {
      return Lacks("secondary indexes", "put the columns that you search by in the primary key");
    }
    if (TM_IS(node, CREATE_TABLE_AS_STMT)) {
      return Lacks("CREATE TABLE ... AS", "create the table, then INSERT ... SELECT");
    }
    const bool two_words = tokens_.size() > 1 && tokens_[1].is_keyword;
    return Lacks(OneLine(TextOf(tokens_.first(two_words ? 2 : 1))),
                 "it keeps tables for feeds; docs/reference/sql.md lists its statements");
  }

  Error SyntaxError(const PgQueryError& problem) const {
    Error error{WithoutQuotation(problem.message)};
    const size_t offset =
        tokens_[0].start + OffsetOfCharacter(text_, std::max(problem.cursorpos, 1) - 1);
    const auto token = std::ranges::upper_bound(tokens_, offset, {}, &Token::end);
    const size_t end = token == tokens_.end() ? offset : token->end;
    if (token != tokens_.end() && token->kind == Token::Kind::kWord && !token->is_keyword) {
      const auto meant = NearMiss(
          token->text, {"SELECT", "INSERT", "UPSERT", "UPDATE", "DELETE", "CREATE", "TABLE", "FROM",
                        "WHERE", "VALUES", "CHANGEFEED", "BEGIN", "COMMIT", "ROLLBACK", "SHOW"});
      if (meant) error.remedy = fmt::format("did you mean {}?", *meant);
    }
    return PointAt(error, script_, offset, end);
  }

  const std::string_view script_;
  const Tokens tokens_;
  std::string text_;  // What libpg_query gets.
};

}  // namespace

Result<std::vector<ast::Statement>> ParseScript(std::string_view script) {
  TM_ASSIGN(const std::vector<Token> tokens, Tokenize(script));
  std::vector<ast::Statement> statements;
  // Split here, since libpg_query's own splitter drops the statements that it does not know.
  for (auto start = tokens.begin(), end = start; end != tokens.end(); ++end) {
    if (!end->Is(";") && end->kind != Token::Kind::kEnd) continue;
    if (start != end) {
      TM_ASSIGN(statements.emplace_back(), StatementParser(script, {start, end}).Parse());
    }
    start = end + 1;
  }
  return statements;
}

Result<ast::Expr> ParseExpression(std::string_view text) {
  TM_ASSIGN(auto statements, ParseScript(fmt::format("VALUES ({}\n)", text)));
  auto* select = std::get_if<ast::Select>(std::get_if<ast::TableStatement>(&statements.front()));
  if (select->values.size() == 1 && select->values[0].size() == 1) {
    return std::move(select->values[0][0]);
  }
  return SqlError(sqlstate::kSyntaxError, "expected one expression");
}

}  // namespace tidemark::sql
