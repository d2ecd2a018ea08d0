#include "source/table_life.h"

namespace tidemark {

TableLife Transition(TableLife life, TableEvent event) {
  switch (event) {
    case TableEvent::kJoined:
      return TableLife::kJoining;
    case TableEvent::kAttached:
      return TableLife::kAdopted;
    case TableEvent::kFoundGone:
      return TableLife::kGone;
    case TableEvent::kScanOwed:
      return life == TableLife::kStreaming ? TableLife::kBackfilling : life;
    case TableEvent::kScanBegun:
      return IsNew(life) && OwesScan(life) ? TableLife::kBackfilling : life;
    case TableEvent::kScanned:
      return life == TableLife::kBackfilling ? TableLife::kStreaming : life;
    case TableEvent::kGapFound:
      return HasGap(life) ? life : TableLife::kGapAhead;
    case TableEvent::kGapReached:
      return TableLife::kSuspended;
    case TableEvent::kRestarted:
      return TableLife::kStreaming;
  }
  return life;
}

}  // namespace tidemark
