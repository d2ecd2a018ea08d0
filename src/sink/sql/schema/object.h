#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/table.h"

// A database's schema as a list of objects, each with the statements that make, change and remove
// it. The same query reads the source and the target, so the two lists can be compared.
namespace tidemark::mirror {

// Objects are made in this order, and removed in the opposite one. The numbers are stored in ids.
enum class Kind : uint8_t {
  kSchema,
  kExtension,
  kCollation,
  kType,
  kLabel,  // Of an enum.
  kField,  // Of a composite type.
  kFunction,
  kSequence,
  kTable,  // The stream makes and alters tables and their plain columns.
  kColumn,
  kGenerated,
  kPartition,
  kDefault,
  kNotNull,
  kIdentity,
  kAlways,  // An identity column's GENERATED ALWAYS.
  kCheck,
  kIndex,  // With the constraint that it stands for, if any.
  kForeignKey,
  kView,
  kAttached,  // A trigger, a rule, a policy or extended statistics.
  kSetting,
  kComment,
  kAccess,  // Row security, an owner, or grants. These are copied only at the cutover.
};

inline std::string IdOf(Kind kind, const std::string& own) {
  return std::to_string(static_cast<int>(kind)) + ':' + own;
}

// Every name is quoted for SQL.
struct Object {
  Kind kind = Kind::kSchema;
  std::string id;     // Lasts through a rename, and means nothing in another database.
  std::string place;  // Like `id`, but lasts through a rebuild instead.
  std::string key;    // Says what it is in words, the same in each database.
  std::string name;
  std::string schema;
  std::string root;      // The mirrored table that it belongs to, if any.
  std::string relation;  // The table, partition, view or type that it is on.
  std::string parent;    // The id of its type or its partitioned index, or a partition's table.
  std::string column;
  std::string definition;

  // Each of these is empty if there is no such way.
  std::string create;
  std::vector<std::string> build;  // Like `create`, in steps that let writers go on.
  std::string alter;               // Gives this definition to an object that has another.
  std::string drop;
  std::string rename;  // The new name follows.
  std::string move;    // The new schema follows.
  // The condition that a partition's rows meet. Also set for a materialized view that has rows.
  std::string condition;

  int depth = 0;        // Of its relation, among the partitions.
  uint32_t number = 0;  // A column's attnum.
  uint32_t type_oid = 0;
  bool is_needed = false;   // The feed's tables or schemas use it, or it uses them.
  bool hinders = false;     // It would refuse or alter the mirror's writes.
  bool is_default = false;  // A default partition.
  bool is_unique = false;

  // Its key without the quotes that most names do not need.
  std::string Label() const;
};

struct MirroredTable {
  static MirroredTable Of(const TableVersion& table);

  uint32_t id = 0;
  TablePath path;
  // These are quoted.
  std::vector<std::string> key;
  std::vector<std::string> columns;
};

// How much of its source's schema a feed has in its target.
struct Scope {
  std::map<std::string, MirroredTable> tables;  // By SQL name.
  std::function<bool(const TablePath&)> would_watch;
  bool is_full = false;
  bool has_rules = false;  // Definitions could give away what the rules hold back.
  bool follows_drops = false;
  // Other shards write to the same tables, and their schemas may differ. So copies are lifted, and
  // labels and partitions added, but nothing is put back, renamed or removed.
  bool is_shared = false;

  Scope OfOne(const std::string& table) const;
};

class Reading {
 public:
  enum class Side : uint8_t { kSource, kTarget };
  // A lean reading lacks the views and the comments, and locks no tables but the scope's.
  enum class Depth : uint8_t { kLean, kWhole };

  // Fails with a lock timeout while a migration has one of the source's tables.
  static Result<Reading> Take(pg::Connection& connection, const Scope& scope, Side side,
                              Depth depth);
  // Takes a reading of the source, and tries again for up to `patience`.
  static Result<Reading> Await(pg::Connection& source, const Scope& scope, Depth depth,
                               Duration patience = std::chrono::seconds(10));

  // By kind, and then in the order in which they can be made.
  const std::vector<Object>& objects() const { return objects_; }
  const Object* Find(const std::string& key) const;
  std::vector<const Object*> Of(const std::string& root, Kind kind) const;
  // Whether the source's table of this name is still the one that the feed has under it.
  bool Has(const std::string& name, const MirroredTable& table) const;
  // A lean reading of the source has the table even if that has been renamed since.
  const Object* FindTable(uint32_t id) const;
  Timestamp taken() const { return taken_; }

 private:
  std::vector<Object> objects_;
  std::map<std::string, size_t> by_key_;
  std::multimap<std::string, size_t> by_root_;
  std::map<std::string, size_t> tables_;  // By id.
  Timestamp taken_;
};

inline constexpr auto kLean = Reading::Depth::kLean;
inline constexpr auto kWhole = Reading::Depth::kWhole;

// A text that changes with any DDL in the database. Reading it locks no table.
Result<std::string> ReadSchemaStamp(pg::Connection& connection);

// Names what the source has and no mirror copies.
Result<std::vector<std::string>> ListUncopied(pg::Connection& source, const Scope& scope);

}  // namespace tidemark::mirror
