#pragma once

#include <string>

#include "cli/connector/settings.h"
#include "spec/statement.h"

// Turns the settings of Debezium's PostgreSQL connector into the feed that sends the same.
namespace tidemark::cli {

// Takes every setting, and notes in `settings` those that have no equal. Fails for another
// connector.
Result<CreateChangefeed> TranslateConnector(ConnectorSettings& settings);

// The steps of TranslateConnector.
void TranslateTables(ConnectorSettings& settings, const std::string& database,
                     CreateChangefeed& feed);
void TranslateTransforms(ConnectorSettings& settings, CreateChangefeed& feed);
// Call this after TranslateTransforms.
void TranslateConverters(ConnectorSettings& settings, CreateChangefeed& feed);

// Null if the feed lacks the option.
OptionSetting* FindOption(CreateChangefeed& feed, std::string_view name);
bool HasEnvelope(CreateChangefeed& feed, std::string_view envelope);

}  // namespace tidemark::cli
