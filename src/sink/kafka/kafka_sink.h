#pragma once

#include "sink/kind.h"

// kafka://host:port[,host:port]
namespace tidemark {

OpenSink OpenKafkaSink;
LocateSink KafkaAddressOf;
// Refuses any property that names a file or a program.
ConfineSink ConfineKafka;
GuardCredentials GuardKafkaCredentials;
ReadBackMessages ReadBackKafka;

}  // namespace tidemark
