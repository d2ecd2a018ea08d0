#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

// PostgreSQL's error codes, which drivers and applications act on.
namespace tidemark::sqlstate {

inline constexpr std::string_view kProtocolViolation = "08P01";
inline constexpr std::string_view kUnsupported = "0A000";
inline constexpr std::string_view kCardinalityViolation = "21000";
inline constexpr std::string_view kStringTooLong = "22001";
inline constexpr std::string_view kOutOfRange = "22003";
inline constexpr std::string_view kBadDateTime = "22007";
inline constexpr std::string_view kDateTimeOverflow = "22008";
inline constexpr std::string_view kBadSubstring = "22011";
inline constexpr std::string_view kDivisionByZero = "22012";
inline constexpr std::string_view kBadPower = "2201F";
inline constexpr std::string_view kBadEncoding = "22021";
inline constexpr std::string_view kBadParameterValue = "22023";
inline constexpr std::string_view kBadEscape = "22025";
inline constexpr std::string_view kBadText = "22P02";
inline constexpr std::string_view kBadBinary = "22P03";
inline constexpr std::string_view kBadCopyData = "22P04";
inline constexpr std::string_view kNotNullViolation = "23502";
inline constexpr std::string_view kUniqueViolation = "23505";
inline constexpr std::string_view kActiveTransaction = "25001";
inline constexpr std::string_view kReadOnlyTransaction = "25006";
inline constexpr std::string_view kFailedTransaction = "25P02";
inline constexpr std::string_view kIdleInTransaction = "25P03";
inline constexpr std::string_view kUnknownStatement = "26000";
inline constexpr std::string_view kNotAuthorized = "28000";
inline constexpr std::string_view kWrongPassword = "28P01";
inline constexpr std::string_view kUnknownPortal = "34000";
inline constexpr std::string_view kUnknownDatabase = "3D000";
inline constexpr std::string_view kUnknownSchema = "3F000";
inline constexpr std::string_view kSerializationFailure = "40001";
inline constexpr std::string_view kOutcomeUnknown = "40003";
inline constexpr std::string_view kNoPrivilege = "42501";
inline constexpr std::string_view kSyntaxError = "42601";
inline constexpr std::string_view kDuplicateColumn = "42701";
inline constexpr std::string_view kUnknownColumn = "42703";
inline constexpr std::string_view kUnknownObject = "42704";
inline constexpr std::string_view kDuplicateObject = "42710";
inline constexpr std::string_view kGroupingError = "42803";
inline constexpr std::string_view kTypeMismatch = "42804";
inline constexpr std::string_view kCannotCast = "42846";
inline constexpr std::string_view kUnknownFunction = "42883";
inline constexpr std::string_view kUnknownTable = "42P01";
inline constexpr std::string_view kUnknownParameter = "42P02";
inline constexpr std::string_view kDuplicateStatement = "42P05";
inline constexpr std::string_view kDuplicateTable = "42P07";
inline constexpr std::string_view kBadColumnReference = "42P10";
inline constexpr std::string_view kBadTableDefinition = "42P16";
inline constexpr std::string_view kOutOfMemory = "53200";
inline constexpr std::string_view kTooManyConnections = "53300";
inline constexpr std::string_view kLimitExceeded = "54000";
inline constexpr std::string_view kTooComplex = "54001";
inline constexpr std::string_view kWrongState = "55000";
inline constexpr std::string_view kCanceled = "57014";
inline constexpr std::string_view kShutdown = "57P01";
inline constexpr std::string_view kIoError = "58030";
inline constexpr std::string_view kSnapshotTooOld = "72000";
inline constexpr std::string_view kDataCorrupted = "XX001";

}  // namespace tidemark::sqlstate

namespace tidemark {

inline Error SqlError(std::string_view state, std::string cause, std::string remedy = "") {
  return {.cause = std::move(cause), .remedy = std::move(remedy), .sqlstate = state};
}

inline std::string_view SqlStateOf(const Error& error) {
  if (error.kind == ErrorKind::kExhausted) return sqlstate::kOutOfMemory;
  return error.sqlstate.empty() ? sqlstate::kWrongState : error.sqlstate;
}

// For SQL that PostgreSQL has and the store lacks.
inline Error Lacks(std::string_view feature, std::string remedy = "") {
  return SqlError(sqlstate::kUnsupported, "Tidemark's store does not have " + std::string(feature),
                  std::move(remedy));
}

inline Error NoDimensions() { return Lacks("arrays of more than one dimension", "use jsonb"); }

inline Error NoCatalogs() {
  return Lacks("PostgreSQL's system catalogs", "use SHOW TABLES and SHOW COLUMNS FROM t");
}

}  // namespace tidemark
