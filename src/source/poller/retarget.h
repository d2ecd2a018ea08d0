#pragma once

#include "source/poller/membership.h"

namespace tidemark::poller {

// Implements Source::Retarget for the store.
Result<Checkpoint> Retarget(store::Store& store, const RuleBinder& binder, Checkpoint from,
                            const Retargeting& change);

}  // namespace tidemark::poller
