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

Error LendsAwsIdentity() {
  return SqlError(
      sqlstate::kNoPrivilege,
      "the server's AWS credentials go only to the endpoint that it names itself",
      "give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the URI; or name this URI in "
      "the server's --feeds, with CREATE EXTERNAL CONNECTION");
}

}  // namespace tidemark
