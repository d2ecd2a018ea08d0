#include "cluster/shared_connections.h"

#include "cluster/keys.h"
#include "cluster/secrets.h"

namespace tidemark::cluster {

Result<Connections> SharedConnections::Decode(const Stored& stored) const {
  if (stored.created == 0) return Connections();
  TM_ASSIGN(const std::string text, context_.codec.Decode(keys::kConnections, stored.value));
  return ParseConnections(text);
}

Result<Connections> SharedConnections::Read() {
  return Decode(context_.replica.Find(keys::kConnections));
}

Status SharedConnections::Update(const Change& change, const std::stop_token& stop) {
  while (true) {
    TM_TRY(Sync(stop));
    const Stored stored = context_.replica.Find(keys::kConnections);
    TM_ASSIGN(Connections connections, Decode(stored));
    TM_TRY(change(connections));
    for (const auto& [name, uri] : connections) {
      if (!context_.codec.encrypts()) TM_TRY(CheckHasNoSecret(uri, {}, false));
    }
    const std::string value =
        context_.codec.Encode(keys::kConnections, SerializeConnections(connections));
    TM_ASSIGN(Outcome put,
              context_.etcd.Commit({{keys::kConnections, Guard::kModified, stored.modified}},
                                   {{keys::kConnections, value}}, stop));
    // The guard also fails if an earlier try was applied, and its answer was lost.
    if (put.is_applied || put.guarded[keys::kConnections].value == value) return Sync(stop);
  }
}

}  // namespace tidemark::cluster
