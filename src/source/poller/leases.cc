#include "source/poller/leases.h"

namespace tidemark::poller {

const Lease& LeaseManager::At(uint32_t table_id, Timestamp timestamp) {
  const store::DescriptorPtr descriptor = catalog_.At(table_id, timestamp);
  TM_CHECK(descriptor != nullptr);
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = leases_.try_emplace(descriptor.get());
  Lease& lease = entry->second;
  if (!is_new) return lease;
  lease = {descriptor, {table_id, descriptor->version, topics_.at(table_id), {}, descriptor->key}};
  lease.table.path = PathOf(descriptor->name);
  for (const store::ColumnDescriptor& column : descriptor->columns) {
    lease.table.columns.push_back(
        {column.name, column.type.oid(), column.type.modifier, column.type.ToRowType()});
  }
  return lease;
}

}  // namespace tidemark::poller
