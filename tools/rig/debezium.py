"""Debezium's PostgreSQL connector in its embedded engine, with JSON and no schemas."""

import subprocess
from pathlib import Path

from rig import ROOT
from rig.java import QUICK_START, fetched, wait_for_log


def connector_properties(port: int, database: str, slot: str, prefix: str) -> str:
    return f"""
        name=peer
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
        converter.schemas.enable=false
        message.prefix.exclude.list=tidemark
        plugin.name=pgoutput
        slot.name={slot}
        database.hostname=127.0.0.1
        database.port={port}
        database.user=postgres
        database.dbname={database}
        topic.prefix={prefix}
    """


class Debezium:
    def __init__(self, directory: Path, port: int, database: str, prefix: str) -> None:
        self._jars = fetched("debezium")
        self._directory = directory
        self._output = directory / "debezium.out"
        self.slot = f"debezium_{database}"
        self._properties = f"""
            {connector_properties(port, database, self.slot, prefix)}
            offset.flush.interval.ms=0
            poll.interval.ms=20
            status.update.interval.ms=100
            record.processing.threads=1
        """

    def __enter__(self) -> "Debezium":
        """Returns once the snapshot is done."""
        settings, log = self._directory / "debezium.properties", self._directory / "debezium.log"
        settings.write_text(self._properties)
        program = ROOT / "tools/debezium/Print.java"
        command = [*QUICK_START, "-cp", f"{self._jars}/*", str(program), str(settings)]
        with self._output.open("wb") as out, log.open("wb") as err:
            self._process = subprocess.Popen(command, stdout=out, stderr=err)
        try:
            wait_for_log(self._process, log, "Processing messages")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()

    def lines(self) -> list[str]:
        """Each is an object with a topic, a key, a value and headers."""
        return self._output.read_text().split("\n")[:-1]
