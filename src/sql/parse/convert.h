#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sql/ast.h"
#include "sql/parse/protobuf.h"

// Converts PostgreSQL's parse tree to the tree of sql/ast.h. Whatever that tree cannot express is
// refused, never dropped.
namespace tidemark::sql {

using Nodes = std::span<Node* const>;

// Converts the expressions of one statement, and limits their total size. For one thread.
class ExprConverter {
 public:
  // `text` is the statement, and must outlive the converter.
  explicit ExprConverter(std::string_view text);

  std::string_view text() const { return text_; }
  Result<ast::Expr> One(const Node& node);
  Result<std::vector<ast::Expr>> Each(Nodes nodes);
  Result<std::optional<ast::Expr>> Optional(const Node* node);
  Result<std::vector<ast::Named>> Targets(Nodes nodes);

 private:
  Result<ast::Expr> ByKind(const Node& node);
  Result<ast::Expr> Make(ast::Expr::Kind kind, std::string text, Nodes args);
  Result<ast::Expr> Operation(const PgQuery__AExpr& node);
  Result<ast::Expr> Comparison(const std::string& name, Node* left, Node* right);
  Result<ast::Expr> CompareRows(const std::string& name, Nodes lefts, Nodes rights);
  Result<ast::Expr> Membership(const PgQuery__AExpr& node);
  Result<ast::Expr> Function(const PgQuery__FuncCall& node);
  Result<ast::Expr> Case(const PgQuery__CaseExpr& node);
  Result<ast::Expr> TruthTest(const PgQuery__BooleanTest& node);
  Result<ast::Expr> Subscript(const PgQuery__AIndirection& node);

  std::string_view text_;
  // How many more nodes may be made. BETWEEN and comparisons of rows repeat their operands, so
  // nesting them would multiply the size of the tree.
  size_t nodes_left_;
  bool in_row_ = false;
};

// The last part of a qualified name.
std::string LastName(Nodes parts);
Result<DataType> ConvertType(const PgQuery__TypeName& name);
TableName ConvertTableName(const PgQuery__RangeVar& table);
// The value of a setting or an option.
std::optional<std::string> ConstantText(const Node* node);

Result<ast::Select> ConvertSelect(const PgQuery__SelectStmt& node, ExprConverter& convert);
// Each of these returns nothing for a statement of another kind.
Result<std::optional<ast::TableStatement>> ConvertQuery(const Node& node, ExprConverter& convert);
Result<std::optional<ast::TableStatement>> ConvertDefinition(const Node& node,
                                                             ExprConverter& convert);
Result<std::optional<ast::Statement>> ConvertUtility(const Node& node, ExprConverter& convert);

}  // namespace tidemark::sql
