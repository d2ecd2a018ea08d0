#pragma once

#include <span>
#include <string>
#include <string_view>

#include "spec/options.h"

namespace tidemark {

// One row of the table that drives validation, --help and the reference page.
struct OptionSpec {
  enum class Value : uint8_t { kNone, kOptional, kRequired };
  enum class Secret : uint8_t { kNone, kInUri, kWhole };

  std::string_view name;
  Value value = Value::kNone;
  std::string_view syntax;  // A placeholder in capitals, or the valid words between bars.
  std::string_view meaning;
  // These two are set for an option that only some sinks or sources take. Their traits decide
  // which; these texts only name them in the error.
  std::string_view only_for;
  std::string_view only_from;
  // `value` is empty if none was given, and is one of the words if `syntax` lists them.
  Status (*apply)(const OptionSpec& spec, std::string_view value, Options& options) = nullptr;
  // Set for an option that is fixed for a feed's life. Returns the option's value in a form that
  // can be compared.
  std::string (*fixed)(const OptionSpec& spec, const Options& options) = nullptr;

  Secret secret = Secret::kNone;

  bool lists_words() const { return !syntax.empty() && syntax.front() >= 'a'; }
};

std::span<const OptionSpec> OptionTable();

// Options that steer a CockroachDB cluster, and so mean nothing here.
std::span<const std::string_view> ClusterOnlyOptions();
// CockroachDB's options that this version lacks.
std::span<const std::string_view> UnbuiltOptions();

}  // namespace tidemark
