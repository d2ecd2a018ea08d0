#include "spec/statement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "spec/feed_query.h"
#include "sql/condition.h"
#include "sql/lexer.h"
#include "sql/parse/cockroach.h"

namespace tidemark {
namespace {

using Kind = Token::Kind;

class Parser {
 public:
  Parser(std::string_view sql, std::vector<Token> tokens) : sql_(sql), tokens_(std::move(tokens)) {}

  Result<CreateChangefeed> Statement() {
    TM_TRY(sql::RefuseWhatIsLacking(tokens_));
    if (!Take("EXPERIMENTAL")) TM_TRY(Expect("CREATE"));
    TM_TRY(Expect("CHANGEFEED"));
    CreateChangefeed statement;
    const bool has_query = Is("INTO") || Is("WITH") || Is("AS");
    if (has_query) {
      form_ =
          "CREATE CHANGEFEED [INTO 'uri'] [WITH option, ...] AS SELECT ... FROM table, or CREATE "
          "CHANGEFEED FOR table ...";
    } else {
      TM_TRY(Expect("FOR"));
      TM_ASSIGN(statement.targets, TargetList());
    }
    if (Take("INTO")) {
      TM_ASSIGN(statement.sink_uri, SinkUri());
    }
    if (Take("WITH")) {
      TM_ASSIGN(statement.options, OptionList());
    }
    if (has_query) {
      TM_ASSIGN(std::string query, Query());
      TM_TRY(SetQuery(std::move(query), statement));
    }
    Take(";");
    TM_TRY(ExpectEnd());
    return statement;
  }

  Result<AlterChangefeed> Alteration() {
    form_ =
        "ALTER CHANGEFEED id, then any of: ADD table, ... [WITH initial_scan='yes']; DROP "
        "table, ...; SET TABLE table [(column, ...)] [WHERE (condition)], ...; SET "
        "option[='value'], ...; SET sink='uri'; UNSET option, ...; last, AS SELECT ...; or alone, "
        "RESCAN table, ... [WHERE condition]";
    position_ = 3;
    AlterChangefeed alteration;
    if (Take("RESCAN")) {
      TM_TRY(Rescan(alteration));
      return alteration;
    }
    do {
      TM_TRY(Clause(alteration));
    } while (Peek().kind != Kind::kEnd);
    return alteration;
  }

  Result<Targets> TargetsAlone() {
    form_ = "table, schema.*, prefix*, SCHEMA s or DATABASE d, and then EXCLUDE TABLES table";
    needs_commas_ = false;
    if (IsName(1)) Take("FOR");
    TM_ASSIGN(Targets targets, TargetList());
    TM_TRY(ExpectEnd());
    return targets;
  }

  Result<std::vector<ColumnName>> ColumnNames() {
    form_ = "table.column, ..., in which * stands for any text";
    std::vector<ColumnName> names;
    do {
      TM_ASSIGN(TableName name, Name(true, 4));
      std::string column = std::move(name.parts.back());
      name.parts.pop_back();
      if (name.parts.empty()) {
        const std::string written = TableName{{column}}.ToString();
        return Error{written + " lacks its table",
                     fmt::format("write table.{0}, or *.{0} for every table", written)};
      }
      names.push_back({std::move(name), std::move(column)});
    } while (Take(","));
    TM_TRY(ExpectEnd());
    return names;
  }

 private:
  Status Clause(AlterChangefeed& alteration) {
    if (Take("ADD")) {
      TM_TRY(Add(alteration));
    } else if (Is("SET") && Is("TABLE", 1)) {
      Advance();
      do {
        TM_ASSIGN(alteration.restated.emplace_back(), OneTarget(false));
      } while (Take(","));
    } else if (Is("AS")) {
      TM_ASSIGN(alteration.query, Query());
    } else if (Take("DROP")) {
      do {
        TM_ASSIGN(Target target, NameWithFamily());
        if (target.family.empty()) alteration.drop.push_back(target.name);
        if (!target.family.empty()) alteration.dropped_families.push_back(std::move(target));
      } while (Take(","));
    } else if (const bool sets = Take("SET"); sets || Take("UNSET")) {
      do {
        TM_TRY(sets ? Set(alteration) : Unset(alteration));
      } while (Take(","));
    } else if (Is("RESCAN")) {
      return Here("RESCAN comes with no other clause", "give it a statement of its own");
    } else {
      return Unexpected("ADD, DROP, SET, UNSET or AS");
    }
    return {};
  }

  Result<Target> NameWithFamily() {
    Take("TABLE");
    Target target;
    TM_ASSIGN(target.name, Name(false));
    TM_TRY(Family(target));
    return target;
  }

  Status Add(AlterChangefeed& alteration) {
    std::vector<TableName> names;
    do {
      TM_ASSIGN(Target target, NameWithFamily());
      TM_TRY(Rules(target));
      if (!target.family.empty() && target.has_rules())
        return Here("ADD takes no column list or WHERE after FAMILY", "create a new feed");
      if (!target.family.empty()) alteration.added_families.push_back(target);
      if (target.family.empty() || std::ranges::count(names, target.name) == 0)
        names.push_back(target.name);
      if (target.has_rules()) alteration.restated.push_back(std::move(target));
    } while (Take(","));
    const bool is_stated = Take("WITH");
    TM_ASSIGN(const bool scans, is_stated ? ScanOption() : false);
    for (const TableName& name : names) alteration.add.push_back({name, scans, is_stated});
    return {};
  }

  Status Rescan(AlterChangefeed& alteration) {
    if (Is("WHERE")) return Unexpected("a table's name");
    TM_ASSIGN(alteration.rescan, Names(false));
    if (!Take("WHERE")) return ExpectEnd();
    if (Peek().kind == Kind::kEnd) return Unexpected("a condition");
    alteration.condition = sql_.substr(Peek().start, tokens_.end()[-2].end - Peek().start);
    TM_TRY(sql::ParseCondition(alteration.condition));
    return {};
  }

  Result<bool> ScanOption() {
    const Token& start = Peek();
    TM_ASSIGN(const OptionSetting option, Option());
    const std::string value = Lowercase(option.value.value_or("yes"));
    if (option.name == "no_initial_scan") return false;
    if (option.name == "initial_scan" && value != "only") return value != "no";
    return PointAt({"ADD takes only initial_scan='yes' or 'no'", "give other options after SET"},
                   sql_, start.start, start.end);
  }

  Status Set(AlterChangefeed& alteration) {
    if (!Take("SINK")) {
      TM_ASSIGN(alteration.settings.emplace_back().option, Option());
      return {};
    }
    TM_TRY(Expect("="));
    TM_ASSIGN(alteration.sink_uri, SinkUri());
    return {};
  }

  Status Unset(AlterChangefeed& alteration) {
    if (!IsName() && Peek().kind != Kind::kString) return Unexpected("an option's name");
    const Token& name = Advance();
    TM_TRY(Locate(name.text == "sink" ? Error{"a job needs a sink", "use SET sink='uri'"}
                                      : CheckOptionName(name.text),
                  name));
    alteration.settings.push_back({{name.text}, true});
    return {};
  }

  Result<std::string> SinkUri() {
    if (!Peek().is_quoted()) return Unexpected("the sink's URI in single quotes");
    return Advance().text;
  }

  Result<std::string> Query() {
    TM_TRY(Expect("AS"));
    if (!Is("SELECT")) return Unexpected("SELECT");
    const size_t start = Peek().start;
    size_t end = start;
    while (Peek().kind != Kind::kEnd && !Is(";")) {
      if (Is("INTO")) {
        return Here("a query's INTO and WITH come before its AS", std::string(form_));
      }
      end = Advance().end;
    }
    return std::string(sql_.substr(start, end - start));
  }

  bool IsFilter(size_t ahead = 0) const {
    return (Is("INCLUDE", ahead) || Is("EXCLUDE", ahead)) && Is("TABLES", ahead + 1);
  }

  bool EndsList(size_t ahead) const {
    return Is("INTO", ahead) || Is("WITH", ahead) || Is("WHERE", ahead) || IsFilter(ahead);
  }

  bool ListGoesOn() {
    return Take(",") || (!needs_commas_ && Peek().kind != Kind::kEnd && !IsFilter());
  }

  Result<Targets> TargetList() {
    Targets targets;
    do {
      TM_ASSIGN(targets.items.emplace_back(), OneTarget(true));
    } while (ListGoesOn());
    for (const auto& [word, names] :
         {std::pair("INCLUDE", &targets.included), std::pair("EXCLUDE", &targets.excluded)}) {
      if (IsFilter() && !targets.has_pattern()) {
        return Here("only a database, a schema or a pattern can be narrowed",
                    "leave the table out of the list");
      }
      if (!targets.has_pattern() || !Take(word)) continue;
      TM_TRY(Expect("TABLES"));
      TM_ASSIGN(*names, Names(true));
    }
    return targets;
  }

  Result<Target> OneTarget(bool allows_family) {
    Target target;
    if ((Is("DATABASE") || Is("SCHEMA")) && IsName(1) && !EndsList(1)) {
      const bool is_database = Advance().Is("database");
      TM_ASSIGN(target.name, Name(false, is_database ? 1 : 2));
      target.name.parts.insert(target.name.parts.end(), is_database ? 2 : 1, {kWildcard});
    } else {
      Take("TABLE");
      TM_ASSIGN(target.name, Name(true));
      TM_TRY(allows_family ? Family(target) : RefuseFamily());
    }
    TM_TRY(Rules(target));
    return target;
  }

  Status Family(Target& target) {
    if (!Is("FAMILY")) return {};
    if (target.name.is_pattern()) {
      return Here("a pattern takes no FAMILY", "name the table, or use split_column_families");
    }
    Advance();
    if (!IsName() || EndsList(0)) return Unexpected("a family's name");
    target.family = Advance().text;
    return {};
  }

  Status RefuseFamily() const {
    return Is("FAMILY") ? Here("FAMILY cannot stand here", "name the whole table") : Status();
  }

  // Reads a target's column list and its WHERE, if it has them.
  Status Rules(Target& target) {
    if (Take("(")) {
      do {
        if (!IsName()) return Unexpected("a column's name");
        if (std::ranges::count(target.columns, CutToName(Peek().text)) != 0)
          return Here("the list has this column twice", "keep one of them");
        target.columns.emplace_back(CutToName(Advance().text));
      } while (Take(","));
      TM_TRY(Expect(")"));
    }
    if (!Is("WHERE")) return {};
    Advance();
    if (!Take("(")) return Here("a target's condition is in parentheses", "write WHERE (...)");
    if (Is(")")) return Unexpected("a condition");
    const size_t start = Peek().start;
    size_t end = start;
    for (int depth = 0; depth > 0 || !Is(")"); end = Advance().end) {
      if (Peek().kind == Kind::kEnd || Is(";")) return Unexpected(")");
      depth += static_cast<int>(Is("(")) - static_cast<int>(Is(")"));
    }
    Advance();
    target.condition = sql_.substr(start, end - start);
    TM_TRY(sql::ParseFeedFilter(target.condition));
    return {};
  }

  Result<std::vector<TableName>> Names(bool allows_patterns) {
    std::vector<TableName> names;
    do {
      Take("TABLE");
      TM_ASSIGN(names.emplace_back(), Name(allows_patterns));
      TM_TRY(RefuseFamily());
    } while (ListGoesOn());
    return names;
  }

  Result<TableName> Name(bool allows_patterns, size_t parts_max = 3) {
    if (Is("INTO") || Is("WITH")) return Unexpected("a table's name");
    TableName name;
    do {
      TM_ASSIGN(name.parts.emplace_back(), NamePart(allows_patterns));
    } while (name.parts.size() < parts_max && Take("."));
    return name;
  }

  // Reads one part of a name. No space may come between a pattern's pieces and its stars.
  Result<std::string> NamePart(bool allows_patterns) {
    std::string part;
    for (size_t end = Peek().start; Peek().start == end; end = Advance().end) {
      const bool follows_star = part.ends_with(kWildcard);
      if (Is("*")) {
        if (!allows_patterns) return Here("a pattern cannot stand here", "name each table");
        part += kWildcard;
      } else if ((IsName() && (part.empty() || follows_star)) ||
                 (follows_star && std::ranges::all_of(Peek().text, IsDigit) &&
                  Peek().kind == Kind::kNumber)) {
        part += CutToName(Peek().text);
      } else {
        break;
      }
    }
    if (part.empty()) return Unexpected("a table's name");
    return part;
  }

  Result<std::vector<OptionSetting>> OptionList() {
    const bool enclosed = Is("OPTIONS") && Is("(", 1);
    if (enclosed) position_ += 2;
    std::vector<OptionSetting> options;
    do {
      TM_ASSIGN(options.emplace_back(), Option());
    } while (Take(","));
    if (enclosed) TM_TRY(Expect(")"));
    return options;
  }

  Result<OptionSetting> Option() {
    if (!IsName() && Peek().kind != Kind::kString) return Unexpected("an option's name");
    const Token& name = Advance();
    OptionSetting setting{.name = name.text};
    if (Take("=")) {
      if (Peek().kind == Kind::kSymbol || Peek().kind == Kind::kEnd) return Unexpected("a value");
      const bool is_quoted = Peek().kind == Kind::kString;
      setting.value = Advance().text;
      // Refuse an unquoted secret here, since any other error would quote the statement around it.
      if (!is_quoted && RedactOption(setting).value != setting.value) {
        return Error{fmt::format("the value of {} is not in quotes", name.text),
                     "write it between single quotes"};
      }
    }
    TM_TRY(Locate(CheckOption(setting), name));
    return setting;
  }

  Status Locate(const Status& status, const Token& option) const {
    if (status) return {};
    Error error = status.error();
    if (error.cause.find("://") != std::string::npos) {  // The error may quote a secret.
      error = {"this option cannot hold a URI", "put the sink's URI after INTO"};
    }
    return PointAt(error, sql_, option.start, option.end);
  }

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  const Token& Advance() {
    tried_.clear();
    return tokens_[position_++];
  }

  bool IsName(size_t ahead = 0) const { return Peek(ahead).is_name(); }

  // `text` is a keyword or a symbol.
  bool Is(std::string_view text, size_t ahead = 0) const { return Peek(ahead).Is(Lowercase(text)); }

  bool Take(std::string_view text) {
    if (!Is(text)) {
      if (text.size() > 1) tried_.push_back(text);
      return false;
    }
    Advance();
    return true;
  }

  Status Expect(std::string_view text) {
    if (Take(text)) return {};
    return Unexpected(text);
  }

  Status ExpectEnd() {
    if (Peek().kind == Kind::kEnd) return {};
    std::vector<std::string> expected{"a comma"};
    expected.insert(expected.end(), tried_.begin(), tried_.end());
    return Unexpected(Join(expected, ", ") + " or the end");
  }

  Error Unexpected(std::string_view expected) const {
    Error error{
        fmt::format("expected {}", expected),
        fmt::format("the form is {}; put a name with odd characters in double quotes", form_)};
    if (const auto meant = NearMiss(Peek().text, tried_); meant && Peek().kind == Kind::kWord) {
      error.remedy = fmt::format("did you mean {}?", *meant);
    }
    return PointAt(error, sql_, Peek().start, Peek().end);
  }

  Error Here(std::string cause, std::string remedy) const {
    return PointAt({std::move(cause), std::move(remedy)}, sql_, Peek().start, Peek().end);
  }

  std::string_view sql_;
  std::string_view form_ =
      "CREATE CHANGEFEED FOR table [, ...] [INTO 'uri'] [WITH option[='value'], ...]";
  std::vector<Token> tokens_;
  size_t position_ = 0;
  bool needs_commas_ = true;
  std::vector<std::string_view> tried_;  // The keywords that would have been valid here.
};

}  // namespace

std::string AlterChangefeed::NewName() const {
  std::string name;
  for (const Setting& setting : settings) {
    if (setting.option.name == "name") name = setting.option.value.value_or("");
  }
  return name;
}

Result<AlterChangefeed> ParseAlterChangefeed(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  TM_ASSIGN(AlterChangefeed alteration, Parser(sql, std::move(tokens)).Alteration());
  alteration.text = sql;
  return alteration;
}

Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).Statement();
}

Result<std::vector<ColumnName>> ParseColumnNames(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).ColumnNames();
}

Status SetQuery(std::string query, CreateChangefeed& statement) {
  TM_ASSIGN(const sql::FeedQuery parsed, sql::ParseFeedQuery(query));
  statement.query = std::move(query);
  statement.targets.items = {{parsed.table.name}};
  statement.query_kind = parsed.reads_previous ? QueryKind::kWithPrevious : QueryKind::kPlain;
  return {};
}

Result<Targets> ParseTargets(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).TargetsAlone();
}

}  // namespace tidemark
