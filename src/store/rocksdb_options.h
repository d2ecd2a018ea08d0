#pragma once

namespace rocksdb {
struct DBOptions;
}

namespace tidemark::store {

// Sets what every database of Tidemark needs: a failed write is an error until the database is
// opened again, and never ends the process.
void SetCommonOptions(rocksdb::DBOptions& options);

}  // namespace tidemark::store
