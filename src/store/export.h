#pragma once

#include <functional>
#include <span>
#include <stop_token>

#include "store/engine.h"

namespace tidemark::store {

// Takes versions in the order of their timestamps, rows and families. `finished` is the span that
// now has all its versions in this piece or an earlier one, and may be empty.
using PieceReader = std::function<Status(std::span<const Version> versions, const Span& finished)>;

// Reads every version in `span` and `window` from the files and the memtables, in pieces of about
// `piece_bytes`. The window's start must be held. A row's versions come oldest first.
Status ExportVersions(Engine& engine, const Span& span, Window window, size_t piece_bytes,
                      const PieceReader& read, const std::stop_token& stop);

}  // namespace tidemark::store
