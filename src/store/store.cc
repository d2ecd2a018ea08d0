#include "store/store.h"

namespace tidemark::store {

Store::Store(StoreOptions options, std::unique_ptr<Engine> engine,
             std::unique_ptr<Timeline> timeline)
    : options_(std::move(options)),
      engine_(std::move(engine)),
      timeline_(std::move(timeline)),
      recent_(options_.recent_bytes, timeline_->HighWater()),
      sql_memory_(options_.sql_memory_bytes) {}

Result<std::unique_ptr<Store>> Store::Open(const std::string& path, StoreOptions options) {
  TM_ASSIGN(auto engine, Engine::Open(path));
  TM_ASSIGN(auto timeline, Timeline::Open(*engine, options.wall_clock, options.read_through));
  std::unique_ptr<Store> store(
      new Store(std::move(options), std::move(engine), std::move(timeline)));
  TM_TRY(store->catalog_.Load(store->engine()));
  TM_TRY(store->ranges_.Load(store->engine(), store->timeline().HighWater()));
  if (store->options_.maintains_itself) {
    store->maintainer_ = std::jthread(std::bind_front(&Store::MaintenanceLoop, store.get()));
  }
  return store;
}

}  // namespace tidemark::store
