#pragma once

#include <map>

#include "row/type.h"
#include "source/postgres/connection.h"

namespace tidemark::pg {

// Tells from the catalog how each type's text is to be read. A type that has been dropped, or is
// nested more than 32 deep, is text.
class TypeCatalog {
 public:
  explicit TypeCatalog(Connection& connection) : connection_(connection) {}

  Result<Type> Get(Oid oid, int depth = 0);
  void Forget() { known_.clear(); }

 private:
  Result<Type> Read(Oid oid, int depth);

  Connection& connection_;
  std::map<Oid, Type> known_;
};

}  // namespace tidemark::pg
