#pragma once

#include <functional>
#include <span>
#include <stop_token>

#include "store/engine.h"

namespace tidemark::store {

// Receives one piece of an export, with versions in the order of their timestamps, rows and
// families. `finished` is the span whose versions have now all been delivered, and may be empty.
using PieceReader = std::function<Status(std::span<const Version> versions, const Span& finished)>;

// Reads every version in `span` and `window` from the files and the memtables, in pieces of about
// `piece_bytes`. The caller must have a Timeline::Hold on the window's start. A row's versions come
// oldest first.
Status ExportVersions(Engine& engine, const Span& span, Window window, size_t piece_bytes,
                      const PieceReader& read, const std::stop_token& stop);

}  // namespace tidemark::store
