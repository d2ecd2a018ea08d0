#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sink/sql/schema/editor.h"

// The labels of enums. A new one cannot be used in the transaction that adds it, so `connect` gives
// a second connection to the target.
namespace tidemark::mirror {

using Connect = std::function<Result<pg::Connection>()>;

// The statement that adds a missing label in its place.
std::string AddLabelStatement(const Object& label, const Comparison& comparison);

// Renames the labels whose old or new name is another's too. Rows are written by name, so this has
// to come before the backfill that follows a rename, and not after it. Returns whether it has
// renamed any. The tables in `behind` may yet get rows from before the renames, so it does nothing
// if one of their types would lose a name.
Result<bool> UntangleLabels(Editor& editor, const Comparison& comparison, const Connect& connect,
                            const std::vector<std::string>& behind);

// Gives the target a label that `refusal` quotes. Returns whether it has changed anything.
Result<bool> SupplyLabel(Editor& editor, const Comparison& comparison, const std::string& refusal,
                         const Connect& connect);

}  // namespace tidemark::mirror
