#pragma once

#include <map>

#include "pg/connection.h"
#include "row/type.h"

namespace tidemark::pg {

inline constexpr Oid kFirstUserOid = 16384;

// Tells from the catalog how each type's text is to be read. A type that has been dropped, or is
// nested more than 32 deep, is text.
class TypeCatalog {
 public:
  explicit TypeCatalog(Connection& connection) : connection_(connection) {}

  Result<Type> Get(Oid oid, int32_t modifier, int depth = 0);

  // All that users can alter.
  void Forget();

 private:
  Result<Type> Read(Oid oid, int32_t modifier, int depth);

  Connection& connection_;
  std::map<std::pair<Oid, int32_t>, Type> known_;
};

}  // namespace tidemark::pg
