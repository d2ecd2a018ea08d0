#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "pg/connection.h"
#include "pg/types.h"
#include "row/table.h"
#include "source/postgres/access.h"
#include "source/postgres/lsn.h"
#include "spec/targets.h"

// Reads of PostgreSQL's catalogs. None takes a lock on a user's table.
namespace tidemark::pg {

// How a partition is attached to its table. Empty for the table itself.
struct Attachment {
  // `text` is as the catalog query gives it, and as checkpoints keep it: for each level a slash,
  // the xmin of the row in pg_inherits, and a "d" if the partition at that level is the default
  // one.
  static Attachment Parse(std::string text) {
    const bool is_under_default = text.find('d') != std::string::npos;
    return {std::move(text), is_under_default};
  }

  std::string text;  // Changes when a partition is detached and attached again.
  bool is_under_default_partition = false;

  bool operator==(const Attachment&) const = default;
};

struct RelationInfo {
  Oid oid = 0;
  std::string schema;
  std::string name;
  std::string sql_name;  // Qualified, and quoted where it has to be.
  char kind = 'r';       // pg_class.relkind
  char identity = 'd';   // pg_class.relreplident
  Oid filenode = 0;
  Attachment attachment;
  // The columns of the replica identity's index if there is one, and otherwise of the primary key.
  std::vector<std::string> key;
  std::vector<uint32_t> key_ids;
  Oid key_constraint = 0;
  bool key_is_deferrable = false;
  // The table has no key itself. `key` is that of its partitions, and then the columns that it is
  // partitioned by.
  bool has_partitions_key = false;

  bool is_partition = false;
  bool is_born_partition = false;  // It has been its parent's partition since it was created.
  bool logged = true;
  bool has_toast = false;
  bool has_valid_names = true;  // The relation's name and its columns' names are UTF-8.
  bool owned = false;           // This and the next two are about the connected role.
  bool readable = false;
  bool row_security = false;
  std::vector<std::string> stored_columns;  // Stored generated columns.
  std::vector<std::string> virtual_columns;

  Oid parent = 0;               // The table whose partition this is.
  std::string partition_bound;  // As CREATE TABLE has it.
  // The one column that the table is partitioned by, if consumers can compare its values.
  std::string partition_column;
  std::string bounds;  // Set for the leaves of a TableTree. See bounds.h.

  bool is_partitioned() const { return kind == 'p'; }
};

// A named table, and the tables that hold its rows: itself, or its leaf partitions.
struct TableTree {
  RelationInfo root;
  std::vector<RelationInfo> leaves;
  std::vector<Oid> descendants;  // Its partitions at every level.
};

// Uses the role's own search_path. The error for a missing table suggests the nearest one.
Result<Oid> FindTable(Connection& connection, const TableName& name);
// The same for many names at once. Where it gives zero, FindTable has to be asked.
Result<std::vector<Oid>> FindTables(Connection& connection, const std::vector<TableName>& names);
// A table that inherits from another, and is not its partition.
struct Inheritor {
  Oid oid = 0;
  Oid parent = 0;
  TablePath path;
  std::string sql_name;
  std::string parent_sql_name;
};

Result<std::vector<Inheritor>> ReadInheritors(Connection& connection,
                                              const std::vector<Oid>& parents);

struct ListedTable {
  Oid oid = 0;
  TablePath path;
  bool is_partition = false;
};

// Lists at least the tables that have these names. With `all`, also lists every user table that is
// not a partition.
Result<std::vector<ListedTable>> ListTables(Connection& connection,
                                            const std::set<TablePath>& names, bool all);

// Leaves out a root that does not exist.
Result<std::map<Oid, TableTree>> ReadTrees(Connection& connection, const std::vector<Oid>& roots);

// For each root that exists, a number that changes whenever the catalog rows of the root or of its
// partitions do.
Result<std::map<Oid, int64_t>> ReadStamps(Connection& connection, const std::vector<Oid>& roots);

struct Attribute {
  uint32_t id = 0;  // Its attnum.
  std::string name;
  Oid type_oid = 0;
  int32_t type_modifier = -1;
  uint32_t xmin = 0;               // The xmin of the column's catalog row.
  bool has_missing_value = false;  // Rows that are older than the column read as its default.
  bool is_in_unique_index = false;
  ColumnTraits traits;

  Column ToColumn() const { return {name, type_oid, type_modifier, {}, id}; }
  bool operator==(const Attribute& other) const {
    return std::tie(id, name, type_oid, type_modifier, xmin) ==
           std::tie(other.id, other.name, other.type_oid, other.type_modifier, other.xmin);
  }
};

struct Definition {
  std::vector<Attribute> columns;  // The columns that pgoutput sends, in table order.
  std::vector<uint32_t> key;       // Column ids. ReadDefinitions leaves it empty.
  uint32_t last_id = 0;
  uint32_t dropped = 0;    // How many columns have been dropped.
  Oid key_constraint = 0;  // ReadDefinitions leaves it zero.
  std::vector<Attribute> virtual_columns;

  bool operator==(const Definition&) const = default;
};

// A user's publication may list only some columns.
Result<std::map<Oid, Definition>> ReadDefinitions(Connection& connection, const Access& access,
                                                  const std::vector<Oid>& relations,
                                                  bool with_stored_generated);

// For each type, a line for each enum label ("label ...") and each composite field that the type
// contains, at any depth.
using TypeFacts = std::map<Oid, std::set<std::string>>;

Result<TypeFacts> ReadTypeFacts(Connection& connection, const std::set<Oid>& types);
std::set<TypeKey> UserTypesOf(const std::map<Oid, Definition>& definitions);

// Sets the collations of `table` and its columns, as they are now.
Status ReadCollations(Connection& connection, TableVersion& table);

// The position after all that has been written to the log, flushed or not.
Result<Lsn> ReadInsertPosition(Connection& connection);

// Waits until queries see these committed transactions. The stream can show a transaction before
// queries do.
Status AwaitVisible(Connection& connection, const std::vector<uint32_t>& xids);

}  // namespace tidemark::pg
