// SELECT, INSERT, UPDATE and DELETE.

#include "sql/parse/convert.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {
namespace {

Error NoJoins() { return Lacks("joins", "read one table at a time, or join in a feed's consumer"); }
Error NoWith() { return Lacks("WITH queries", "run each as a statement of its own"); }

Result<ast::TableRef> ConvertTable(const PgQuery__RangeVar& table) {
  if (table.alias != nullptr && table.alias->n_colnames != 0) {
    return Lacks("column aliases in FROM", "name them in the outputs, with AS");
  }
  return ast::TableRef{ConvertTableName(table),
                       table.alias != nullptr ? table.alias->aliasname : table.relname};
}

Result<ast::Series> ConvertSeries(const PgQuery__RangeFunction& node, ExprConverter& convert) {
  TM_ASSIGN(ast::Expr call, convert.One(*node.functions[0]->list->items[0]));
  if (call.text != "generate_series" || node.n_functions != 1 || node.ordinality != 0) {
    return Lacks("functions in FROM, other than one generate_series");
  }
  if (call.distinct || node.n_coldeflist != 0 ||
      (node.alias != nullptr && node.alias->n_colnames > 1)) {
    return SqlError(sqlstate::kSyntaxError, "generate_series gives one column",
                    "write generate_series(1, 10) AS t(n)");
  }
  const std::string alias = node.alias != nullptr ? node.alias->aliasname : call.text;
  const bool names_column = node.alias != nullptr && node.alias->n_colnames != 0;
  return ast::Series{std::move(call.args), alias,
                     names_column ? LastName(TM_NODES(*node.alias, colnames)) : alias};
}

Status ConvertFrom(Nodes from, ast::Select& select, ExprConverter& convert) {
  if (from.empty()) return {};
  if (from.size() > 1 || TM_IS(*from[0], JOIN_EXPR)) return NoJoins();
  if (TM_IS(*from[0], RANGE_VAR)) {
    TM_ASSIGN(select.table, ConvertTable(*from[0]->range_var));
  } else if (TM_IS(*from[0], RANGE_FUNCTION)) {
    TM_ASSIGN(select.series, ConvertSeries(*from[0]->range_function, convert));
  } else {
    return Lacks("subqueries or samples in FROM", "name one table");
  }
  return {};
}

Result<ast::Ordering> ConvertOrdering(const PgQuery__SortBy& node, ExprConverter& convert) {
  if (node.n_use_op != 0) return Lacks("ORDER BY ... USING", "write ASC or DESC");
  ast::Ordering ordering{.descending = node.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_DESC};
  ordering.nulls_first = node.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_DEFAULT
                             ? ordering.descending
                             : node.sortby_nulls == PG_QUERY__SORT_BY_NULLS__SORTBY_NULLS_FIRST;
  TM_ASSIGN(ordering.value, convert.One(*node.node));
  return ordering;
}

Status RefuseWhatSelectLacks(const PgQuery__SelectStmt& node) {
  if (node.op != PG_QUERY__SET_OPERATION__SETOP_NONE) return Lacks("UNION, INTERSECT or EXCEPT");
  if (node.with_clause != nullptr) return NoWith();
  if (node.into_clause != nullptr) return Lacks("SELECT INTO", "use INSERT ... SELECT");
  if (node.n_window_clause != 0) return Lacks("window functions");
  if (node.limit_option == PG_QUERY__LIMIT_OPTION__LIMIT_OPTION_WITH_TIES) {
    return Lacks("WITH TIES");
  }
  if (node.n_distinct_clause != 0 &&
      node.distinct_clause[0]->node_case != PG_QUERY__NODE__NODE__NOT_SET) {
    return Lacks("DISTINCT ON");
  }
  for (const Node* lock : TM_NODES(node, locking_clause)) {
    if (lock->locking_clause->wait_policy != PG_QUERY__LOCK_WAIT_POLICY__LockWaitBlock) {
      return Lacks("NOWAIT or SKIP LOCKED", "remove it; a conflict shows at COMMIT, as 40001");
    }
  }
  return {};
}

Status ConvertOnConflict(const PgQuery__OnConflictClause& node, ast::Insert& insert,
                         ExprConverter& convert) {
  insert.on_conflict = node.action == PG_QUERY__ON_CONFLICT_ACTION__ONCONFLICT_NOTHING
                           ? ast::Insert::OnConflict::kSkip
                           : ast::Insert::OnConflict::kUpdate;
  if (node.infer != nullptr) {
    if (node.infer->where_clause != nullptr) return Lacks("partial indexes");
    insert.conflict_constraint = node.infer->conname;
    for (const Node* element : TM_NODES(*node.infer, index_elems)) {
      insert.conflict_columns.emplace_back(element->index_elem->name);
    }
  }
  TM_ASSIGN(insert.assignments, convert.Targets(TM_NODES(node, target_list)));
  TM_ASSIGN(insert.where, convert.Optional(node.where_clause));
  return {};
}

Result<ast::Insert> ConvertInsert(const PgQuery__InsertStmt& node, ExprConverter& convert) {
  if (node.with_clause != nullptr) return NoWith();
  if (node.override == PG_QUERY__OVERRIDING_KIND__OVERRIDING_USER_VALUE) {
    return Lacks("OVERRIDING USER VALUE", "leave the column out");
  }
  ast::Insert insert;
  TM_ASSIGN(insert.table, ConvertTable(*node.relation));
  for (const Node* column : TM_NODES(node, cols)) {
    if (column->res_target->n_indirection != 0) return Lacks("assignment to a part of a value");
    insert.columns.emplace_back(column->res_target->name);
  }
  if (node.select_stmt == nullptr) {
    insert.source.values.emplace_back();
  } else {
    TM_ASSIGN(insert.source, ConvertSelect(*node.select_stmt->select_stmt, convert));
  }
  if (node.on_conflict_clause != nullptr) {
    TM_TRY(ConvertOnConflict(*node.on_conflict_clause, insert, convert));
  }
  TM_ASSIGN(insert.returning, convert.Targets(TM_NODES(node, returning_list)));
  return insert;
}

template <typename Statement>
Result<ast::Modify> ConvertModify(const Statement& node, Nodes assignments, size_t other_tables,
                                  ExprConverter& convert) {
  if (node.with_clause != nullptr) return NoWith();
  if (other_tables != 0) return NoJoins();
  ast::Modify modify;
  TM_ASSIGN(modify.table, ConvertTable(*node.relation));
  TM_ASSIGN(modify.assignments, convert.Targets(assignments));
  TM_ASSIGN(modify.where, convert.Optional(node.where_clause));
  TM_ASSIGN(modify.returning, convert.Targets(TM_NODES(node, returning_list)));
  return modify;
}

}  // namespace

TableName ConvertTableName(const PgQuery__RangeVar& table) {
  TableName name;
  for (const char* part : {table.catalogname, table.schemaname, table.relname}) {
    if (*part != '\0') name.parts.emplace_back(part);
  }
  return name;
}

Result<ast::Select> ConvertSelect(const PgQuery__SelectStmt& node, ExprConverter& convert) {
  TM_TRY(RefuseWhatSelectLacks(node));
  ast::Select select{.distinct = node.n_distinct_clause != 0, .locks = node.n_locking_clause != 0};
  TM_TRY(ConvertFrom(TM_NODES(node, from_clause), select, convert));
  TM_ASSIGN(select.targets, convert.Targets(TM_NODES(node, target_list)));
  for (const Node* row : TM_NODES(node, values_lists)) {
    TM_ASSIGN(select.values.emplace_back(), convert.Each(TM_NODES(*row->list, items)));
    if (select.values.back().size() != select.values.front().size()) {
      return SqlError(sqlstate::kSyntaxError, "the rows of VALUES differ in length");
    }
  }
  if (!select.values.empty()) select.targets.push_back({"", {ast::Expr::Kind::kStar}});
  TM_ASSIGN(select.where, convert.Optional(node.where_clause));
  TM_ASSIGN(select.group_by, convert.Each(TM_NODES(node, group_clause)));
  TM_ASSIGN(select.having, convert.Optional(node.having_clause));
  for (const Node* ordering : TM_NODES(node, sort_clause)) {
    TM_ASSIGN(select.order_by.emplace_back(), ConvertOrdering(*ordering->sort_by, convert));
  }
  TM_ASSIGN(select.limit, convert.Optional(node.limit_count));
  TM_ASSIGN(select.offset, convert.Optional(node.limit_offset));
  return select;
}

Result<std::optional<ast::TableStatement>> ConvertQuery(const Node& node, ExprConverter& convert) {
  std::optional<ast::TableStatement> statement;
  if (TM_IS(node, SELECT_STMT)) {
    TM_ASSIGN(statement, ConvertSelect(*node.select_stmt, convert));
  } else if (TM_IS(node, INSERT_STMT)) {
    TM_ASSIGN(statement, ConvertInsert(*node.insert_stmt, convert));
  } else if (TM_IS(node, UPDATE_STMT)) {
    const PgQuery__UpdateStmt& update = *node.update_stmt;
    const Nodes assignments = TM_NODES(update, target_list);
    TM_ASSIGN(statement, ConvertModify(update, assignments, update.n_from_clause, convert));
  } else if (TM_IS(node, DELETE_STMT)) {
    const PgQuery__DeleteStmt& removal = *node.delete_stmt;
    TM_ASSIGN(statement, ConvertModify(removal, {}, removal.n_using_clause, convert));
  }
  return statement;
}

}  // namespace tidemark::sql
