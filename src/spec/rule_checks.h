#pragma once

#include "spec/statement.h"

namespace tidemark {

// Checks a statement's column lists, filters and masks together and against its sink, and gives its
// query to the source, which binds them all to its tables.
Status ResolveRules(const CreateChangefeed& statement, const SinkTraits& sink, Options& options);

}  // namespace tidemark
