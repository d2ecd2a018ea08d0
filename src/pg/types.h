#pragma once

#include <map>
#include <set>

#include "pg/connection.h"
#include "row/type.h"

namespace tidemark::pg {

inline constexpr Oid kFirstUserOid = 16384;

using TypeKey = std::pair<Oid, int32_t>;  // A type's OID and modifier.
using Types = std::map<TypeKey, Type>;

// Looks up types in PostgreSQL's catalog, to tell how their text is to be read, and caches them. A
// type that has been dropped, or is nested more than 32 deep, is read as text. The connection must
// outlive this object. For one thread at a time.
class TypeCatalog {
 public:
  explicit TypeCatalog(Connection& connection) : connection_(connection) {}

  Result<Type> Get(Oid oid, int32_t modifier, int depth = 0);
  // Reads types into the cache together, where Get would take a round trip for each.
  Status Load(const std::set<TypeKey>& keys);

  // Drops every user-defined type from the cache, since users can alter those.
  void Forget();
  // Puts types that were read at another time in the cache, for Get to return.
  void Learn(const Types& types) {
    for (const auto& [key, type] : types) known_[key] = type;
  }

 private:
  Result<Type> Read(Oid oid, int32_t modifier, int depth);

  Connection& connection_;
  Types known_;
};

}  // namespace tidemark::pg
