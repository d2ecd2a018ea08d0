#pragma once

#include "spec/options.h"

namespace tidemark {

// What a feed's options are checked against.
struct FeedEnds {
  const SinkTraits& sink;
  const SourceTraits& source;
  QueryKind query = QueryKind::kNone;
};

// Fills in what each stage has to know about the others, so that no stage asks which kind of
// source, format or sink the feed has.
void TellStages(Options& options, const FeedEnds& ends);

}  // namespace tidemark
