#pragma once

#include <string>
#include <string_view>

namespace tidemark {

// Makes `name` legal in Kafka and safe in a path. A character outside [A-Za-z0-9._-] becomes
// `_u00e9_`, as does each character of a text that looks like such an escape, and of "." and "..".
std::string EscapeTopic(std::string_view name);

// Makes a topic's name as Debezium does: each UTF-16 unit that Kafka does not accept becomes an
// underscore.
std::string DebeziumTopic(std::string_view name);

// As EscapeTopic, but for a name in Avro, where a dot, a hyphen and a leading digit are escaped
// too.
std::string EscapeAvroName(std::string_view name);

}  // namespace tidemark
