#pragma once

#include <map>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/table.h"
#include "sql/statement.h"

// Reads of PostgreSQL's catalogs. None takes a lock on a user's table.
namespace tidemark::pg {

struct RelationInfo {
  Oid oid = 0;
  std::string schema;
  std::string name;
  std::string sql_name;  // Qualified, and quoted where it has to be.
  char kind = 'r';       // pg_class.relkind
  char identity = 'd';   // pg_class.relreplident
  Oid filenode = 0;
  std::string attachment;  // Differs once a partition has been detached and attached again.

  // The replica identity's index if it names one, and otherwise the primary key.
  std::vector<std::string> key;
  std::vector<std::string> key_attnums;
  bool key_is_deferrable = false;

  bool is_partition = false;
  bool logged = true;
  bool has_toast = false;
  bool has_heirs = false;  // By inheritance, not partitioning.
  bool owned = false;      // These three are about the connected role.
  bool readable = false;
  bool row_security = false;
  std::vector<std::string> stored_columns;  // Generated ones.
  std::vector<std::string> virtual_columns;

  bool is_partitioned() const { return kind == 'p'; }
};

// A named table, and the tables that hold its rows: itself, or its leaf partitions.
struct TableTree {
  RelationInfo root;
  std::vector<RelationInfo> leaves;
};

std::vector<Oid> OidsOf(const std::vector<RelationInfo>& relations);

// Uses the role's own search_path. The error for a missing table suggests the nearest one.
Result<Oid> FindTable(Connection& connection, const TableName& name);
// The tables that users made, without partitions.
Result<std::vector<Oid>> ListTables(Connection& connection);
// Leaves out a root that does not exist.
Result<std::map<Oid, TableTree>> ReadTrees(Connection& connection, const std::vector<Oid>& roots);

struct CatalogColumn {
  Column column;  // Its `type` is not filled in.
  int attnum = 0;
};

// The columns that pgoutput sends, in table order.
Result<std::map<Oid, std::vector<CatalogColumn>>> ReadColumns(Connection& connection,
                                                              const std::vector<Oid>& relations,
                                                              bool with_stored_generated);

// Waits until queries see these committed transactions. The stream can be ahead of that.
Status AwaitVisible(Connection& connection, const std::vector<uint32_t>& xids);

}  // namespace tidemark::pg
