#pragma once

#include <map>

#include "pg/connection.h"
#include "row/type.h"

namespace tidemark::pg {

inline constexpr Oid kFirstUserOid = 16384;

// Types by their OID and modifier.
using Types = std::map<std::pair<Oid, int32_t>, Type>;

// Looks up types in PostgreSQL's catalog, to tell how their text is to be read, and caches them. A
// type that has been dropped, or is nested more than 32 deep, is read as text. The connection must
// outlive this object. For one thread at a time.
class TypeCatalog {
 public:
  explicit TypeCatalog(Connection& connection) : connection_(connection) {}

  Result<Type> Get(Oid oid, int32_t modifier, int depth = 0);

  // Drops every user-defined type from the cache, since users can alter those.
  void Forget();
  // Has Get return what was read at some other time.
  void Learn(const Types& types) {
    for (const auto& [key, type] : types) known_[key] = type;
  }

 private:
  Result<Type> Read(Oid oid, int32_t modifier, int depth);

  Connection& connection_;
  Types known_;
};

}  // namespace tidemark::pg
