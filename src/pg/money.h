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

  // See SourceSchema::money_sample.
  static Currency Of(std::string_view sample);
};

// `text`, of `type`, with each amount in it as a plain number, without zeros at the end of its
// fraction. Any database reads that as the same amount, given its own `point`.
std::string WithPlainAmounts(std::string_view text, const Type& type, Currency from, char point);

// The same for all the cells of `rows`. Each row keeps its place among them.
RowBatch WithPlainAmounts(const RowBatch& rows, Currency from, char point);

}  // namespace tidemark::pg
