// COPY, and the statements that steer a session.

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "sql/parse/convert.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::sql {
namespace {

using ast::CopyFormat;

std::vector<Setting> ConvertOptions(Nodes nodes) {
  std::vector<Setting> options;
  for (const Node* node : nodes) {
    options.push_back({node->def_elem->defname, ConstantText(node->def_elem->arg)});
  }
  return options;
}

Error BadCopyOption(std::string cause) {
  return SqlError(sqlstate::kBadParameterValue, std::move(cause));
}

Status SetCopyOption(const std::string& name, const std::string& value, CopyFormat& format) {
  if (name == "null") {
    format.null = value;
  } else if (name == "encoding") {
    const std::string lower = Lowercase(value);
    format.encoding = lower == "utf8" || lower == "utf-8" ? "" : value;
  } else if (name == "header" && Lowercase(value) == "match") {
    format.header = CopyFormat::Header::kMatch;
  } else if (name == "header") {
    TM_ASSIGN(const Value present, ParseValue(value, {Scalar::kBool}));
    if (present.boolean()) format.header = CopyFormat::Header::kPresent;
  } else if (name == "delimiter" || (format.csv && (name == "quote" || name == "escape"))) {
    if (value.size() != 1 || value == "\n" || value == "\r") {
      return BadCopyOption(fmt::format("COPY's {} must be one character of one byte", name));
    }
    (name == "delimiter" ? format.delimiter
     : name == "quote"   ? format.quote
                         : format.escape) = value[0];
  } else {
    return Lacks(
        "the COPY option " + Abbreviate(name, 60),
        "it has FORMAT, HEADER, DELIMITER, NULL and ENCODING, and for CSV QUOTE and ESCAPE");
  }
  return {};
}

Result<CopyFormat> ConvertFormat(Nodes nodes) {
  std::map<std::string, std::string> options;
  for (const Setting& option : ConvertOptions(nodes)) {
    if (!options.emplace(option.name, option.value.value_or("true")).second) {
      return SqlError(sqlstate::kSyntaxError, fmt::format("COPY has {} twice", option.name));
    }
  }
  CopyFormat format;
  if (const auto name = options.extract("format"); name && name.mapped() == "csv") {
    format = {.csv = true, .delimiter = ',', .null = ""};
  } else if (name && name.mapped() != "text") {
    return Lacks("the COPY format " + Abbreviate(name.mapped(), 60), "use csv or text");
  }
  for (const auto& [name, value] : options) TM_TRY(SetCopyOption(name, value, format));
  if (!options.contains("escape")) format.escape = format.quote;
  const std::string_view reserved =
      format.csv ? std::string_view(&format.quote, 1) : "\\.abcdefghijklmnopqrstuvwxyz0123456789N";
  if (reserved.find(format.delimiter) != std::string_view::npos ||
      format.null.find_first_of({format.delimiter, '\r', '\n'}) != std::string::npos) {
    return BadCopyOption("COPY's delimiter could be taken for a quote, an escape or a null");
  }
  return format;
}

Result<ast::Statement> ConvertCopy(const PgQuery__CopyStmt& node, ExprConverter& convert) {
  if (*node.filename != '\0') {
    return Lacks("COPY with the server's files or programs",
                 "use STDIN or STDOUT, or psql's \\copy");
  }
  if (node.where_clause != nullptr) return Lacks("COPY ... WHERE");
  TM_ASSIGN(const CopyFormat format, ConvertFormat(TM_NODES(node, options)));
  std::vector<std::string> columns;
  for (const Node* column : TM_NODES(node, attlist)) columns.emplace_back(column->string->sval);
  if (node.is_from != 0) return ast::CopyFrom{ConvertTableName(*node.relation), columns, format};

  if (!format.encoding.empty()) return Lacks("COPY TO in another encoding than UTF-8");
  if (node.query != nullptr) {
    TM_ASSIGN(auto query, ConvertQuery(*node.query, convert));
    if (!query) return Lacks("COPY of this kind of statement");
    return ast::CopyTo{*std::move(query), format};
  }
  ast::Select select{.table = {{ConvertTableName(*node.relation), node.relation->relname}}};
  for (const std::string& column : columns) {
    select.targets.push_back({column, {ast::Expr::Kind::kColumn, column}});
  }
  if (columns.empty()) select.targets.push_back({"", {ast::Expr::Kind::kStar}});
  return ast::CopyTo{ast::TableStatement(std::move(select)), format};
}

Result<ast::Statement> ConvertSet(const PgQuery__VariableSetStmt& node) {
  const std::string name = Lowercase(node.name);
  ast::Set set{.local = node.is_local != 0 || name == "transaction"};
  if (node.kind == PG_QUERY__VARIABLE_SET_KIND__VAR_SET_CURRENT || name == "transaction snapshot") {
    return Lacks("this kind of SET");
  }
  if (node.kind == PG_QUERY__VARIABLE_SET_KIND__VAR_SET_MULTI) {
    set.settings = ConvertOptions(TM_NODES(node, args));
    for (Setting& mode : set.settings) mode.name.insert(0, set.local ? "" : "default_");
    return set;
  }
  Setting& setting = set.settings.emplace_back();
  setting.name = node.kind == PG_QUERY__VARIABLE_SET_KIND__VAR_RESET_ALL ? "all" : name;
  std::vector<std::string> values;
  for (const Node* value : TM_NODES(node, args)) {
    values.push_back(ConstantText(value).value_or("?"));
  }
  if (!values.empty()) setting.value = Join(values, ", ");
  return set;
}

Result<ast::Statement> ConvertTransaction(const PgQuery__TransactionStmt& node) {
  if (node.chain != 0) return Lacks("AND CHAIN", "write BEGIN after it");
  switch (node.kind) {
    case PG_QUERY__TRANSACTION_STMT_KIND__TRANS_STMT_BEGIN:
    case PG_QUERY__TRANSACTION_STMT_KIND__TRANS_STMT_START:
      return ast::Begin{{ConvertOptions(TM_NODES(node, options)), true}};
    case PG_QUERY__TRANSACTION_STMT_KIND__TRANS_STMT_COMMIT:
    case PG_QUERY__TRANSACTION_STMT_KIND__TRANS_STMT_ROLLBACK:
      return ast::End{node.kind == PG_QUERY__TRANSACTION_STMT_KIND__TRANS_STMT_COMMIT};
    default:
      return Lacks("savepoints or prepared transactions", "use one plain transaction");
  }
}

}  // namespace

Result<std::optional<ast::Statement>> ConvertUtility(const Node& node, ExprConverter& convert) {
  std::optional<ast::Statement> statement;
  if (TM_IS(node, COPY_STMT)) {
    TM_ASSIGN(statement, ConvertCopy(*node.copy_stmt, convert));
  } else if (TM_IS(node, VARIABLE_SET_STMT)) {
    TM_ASSIGN(statement, ConvertSet(*node.variable_set_stmt));
  } else if (TM_IS(node, TRANSACTION_STMT)) {
    TM_ASSIGN(statement, ConvertTransaction(*node.transaction_stmt));
  } else if (TM_IS(node, VARIABLE_SHOW_STMT)) {
    statement = ast::ShowSetting{Lowercase(node.variable_show_stmt->name)};
  } else if (TM_IS(node, DEALLOCATE_STMT)) {
    statement = ast::Deallocate{node.deallocate_stmt->name};
  } else if (TM_IS(node, DISCARD_STMT) &&
             node.discard_stmt->target == PG_QUERY__DISCARD_MODE__DISCARD_ALL) {
    statement = ast::Deallocate{.resets_session = true};
  } else if (TM_IS(node, CLOSE_PORTAL_STMT) && *node.close_portal_stmt->portalname == '\0') {
    statement = ast::NoEffect{"CLOSE CURSOR ALL"};
  } else if (TM_IS(node, UNLISTEN_STMT)) {
    statement = ast::NoEffect{"UNLISTEN"};
  }
  return statement;
}

}  // namespace tidemark::sql
