#pragma once

#include <pg_query.h>
#include <pg_query/pg_query.pb-c.h>

#include <memory>
#include <span>

#include "base/error.h"

// Reads libpg_query's results as protobuf. The library's JSON would be quicker to get, but prints
// -5 exactly like 0.
namespace tidemark::sql {

using Node = PgQuery__Node;

template <typename Message>
struct FreeMessage {
  void operator()(Message* message) const {
    protobuf_c_message_free_unpacked(&message->base, nullptr);
  }
};

template <typename Message>
using Unpacked = std::unique_ptr<Message, FreeMessage<Message>>;

template <typename Message>
Unpacked<Message> Unpack(const ProtobufCMessageDescriptor& descriptor,
                         const PgQueryProtobuf& packed) {
  Unpacked<Message> message(reinterpret_cast<Message*>(protobuf_c_message_unpack(
      &descriptor, nullptr, packed.len, reinterpret_cast<const uint8_t*>(packed.data))));
  TM_CHECK(message != nullptr);
  return message;
}

}  // namespace tidemark::sql

// A repeated field, as a span.
#define TM_NODES(message, field) std::span((message).field, (message).n_##field)
// Whether a node is of this kind, such as A_CONST.
#define TM_IS(node, kind) ((node).node_case == PG_QUERY__NODE__NODE_##kind)
