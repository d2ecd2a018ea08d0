#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "sink/kafka/config.h"

// The parameters for TLS and SASL.
namespace tidemark::kafka {

std::vector<std::string_view> SecurityParameters(const Uri& uri);
// Sets the properties and the tokens of `config`. Reaches no server.
Status ReadSecurity(const Uri& given, Config& config);
// Whether the brokers would get tokens of this process's own AWS credentials.
bool UsesOwnAwsIdentity(const Uri& uri);

// Refuses a parameter that would have no effect while `enabler` is off.
Status CheckUnused(const Uri& uri, std::string_view enabler,
                   std::span<const std::string_view> dependents);

}  // namespace tidemark::kafka
