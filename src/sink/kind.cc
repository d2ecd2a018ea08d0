#include "sink/kind.h"

#include <fmt/core.h>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark {

Error UsesServer(std::string_view what, const char* remedy) {
  return SqlError(sqlstate::kNoPrivilege,
                  fmt::format("{} would use the server's files or programs", Abbreviate(what, 60)),
                  remedy);
}

}  // namespace tidemark
