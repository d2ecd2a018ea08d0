#pragma once

#include <string_view>

#include "row/table.h"

namespace tidemark::pg {

// Sets the default's kind and text, from its expression as PostgreSQL prints it.
ColumnTraits ParseDefault(std::string_view expression);

}  // namespace tidemark::pg
