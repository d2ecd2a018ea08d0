#include "cluster/lease.h"

#include <utility>

#include "base/contained.h"
#include "base/log.h"

namespace tidemark::cluster {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRenewInterval = 1500ms;
// How long the lease is trusted after a renewal. The rest of its time is for a feed's last flush.
constexpr Duration kTrusted = 7s;

}  // namespace

Result<std::unique_ptr<Lease>> Lease::Grant(Etcd& etcd, const std::stop_token& stop) {
  TM_ASSIGN(const int64_t id, etcd.Grant(kTimeToLive, stop));
  // Count the lease's time from a first renewal: the grant may have waited for members that are
  // down, and that wait is no part of the lease.
  const Instant asked = MonotonicNow();
  TM_ASSIGN(const bool is_alive, etcd.Renew(id, stop));
  if (!is_alive)
    return Error{"etcd has let a new lease expire", "see why it is slow", Retry::kWithBackoff};
  return std::unique_ptr<Lease>(new Lease(etcd, id, asked, stop));
}

Lease::Lease(Etcd& etcd, int64_t id, Instant asked, const std::stop_token& stop)
    : etcd_(etcd),
      id_(id),
      renewed_(asked),
      held_(stop),
      renewer_([this] { KeepRenewing(); }),
      timer_([this] { WatchTime(); }) {}

void Lease::KeepRenewing() {
  for (bool has_failed = false; Sleep(has_failed ? 200ms : kRenewInterval, token());) {
    const Instant asked = MonotonicNow();
    const Result<bool> is_alive = Contained([this] { return etcd_.Renew(id_, token()); });
    if (!std::exchange(has_failed, !is_alive) && !is_alive && !is_alive.error().stopped()) {
      LogWarning(is_alive.error().In("cannot renew this worker's lease"));
    }
    if (is_alive && *is_alive) renewed_ = asked;
    if (is_alive && !*is_alive) held_.Stop();
  }
}

void Lease::WatchTime() {
  while (Sleep(renewed_.load() + kTrusted - MonotonicNow(), token())) {
    if (MonotonicNow() >= renewed_.load() + kTrusted) held_.Stop();
  }
}

}  // namespace tidemark::cluster
