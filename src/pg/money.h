#pragma once

#include <string>
#include <string_view>

#include "row/batch.h"
#include "row/type.h"

namespace tidemark::pg {

bool HoldsMoney(const Type& type);

// How a database writes money, which depends on its lc_monetary.
struct Currency {
  int decimals = 2;
  char point = '.';

  // `sample` is how the database prints 1.25, as in SourceSchema::money_sample.
  static Currency Of(std::string_view sample);
};

// Returns `text`, a value of `type`, with each amount of money rewritten as a plain number without
// zeros at the end of its fraction. Any database reads such a number as the same amount, if `point`
// is that database's decimal point.
std::string WithPlainAmounts(std::string_view text, const Type& type, Currency from, char point);

// Rewrites the amounts in every cell of `rows`. The rows keep their order.
RowBatch WithPlainAmounts(const RowBatch& rows, Currency from, char point);

}  // namespace tidemark::pg
