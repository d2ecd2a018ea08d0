"""More readers like those in outputs.py: for S3, webhooks, sqlsink and Avro."""

import functools
import gzip
import io
import urllib.parse
import uuid
from collections import defaultdict

import avro.datafile
import avro.io
import avro.schema
import boto3
import zstandard

from harness import parse, resolved_of
from outputs import FileOutput, KafkaOutput, to_event
from receiver import Answer
from rig.minio import KEY_ID, SECRET_KEY


def avro_file(path):
    with avro.datafile.DataFileReader(path.open("rb"), avro.io.DatumReader()) as records:
        return list(records)


class AvroMessages:
    """Decodes with Apache's library, and the schemas that the registry has."""

    def __init__(self, registry):
        self.registry = registry
        self.schema = functools.cache(
            lambda number: avro.schema.parse(registry.call(f"/schemas/ids/{number}")["schema"])
        )

    def writer_of(self, message):
        assert message[0] == 0
        return self.schema(int.from_bytes(message[1:5]))

    def __call__(self, message, reader=None):
        if message is None:
            return None
        stream = io.BytesIO(message[5:])
        datum = avro.io.DatumReader(self.writer_of(message), reader)
        value = datum.read(avro.io.BinaryDecoder(stream))
        assert not stream.read(), "bytes are left over"
        return value


class AvroKafkaOutput(KafkaOutput):
    def __init__(self, broker, registry, *names):
        super().__init__(broker, *names)
        self.decode = AvroMessages(registry)
        self.options = f"format=avro, avro_schema_prefix='{self.prefix}'"

    def value_of(self, message):
        return self.decode(message.value())

    def key_of(self, message):
        return message.key() and list(self.decode(message.key()).values())


def s3_client(minio, service="s3"):
    return boto3.client(
        service,
        endpoint_url=minio.url,
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET_KEY,
        region_name="us-east-1",
    )


class S3Output(FileOutput):
    """A new bucket, which it reads by way of a copy in `directory`."""

    def __init__(self, minio, directory, prefix="feed", endpoint=None, **parameters):
        super().__init__(directory)
        self.client = s3_client(minio)
        self.bucket, self.prefix = uuid.uuid4().hex, prefix
        self.client.create_bucket(Bucket=self.bucket)
        query = urllib.parse.urlencode({"AWS_ENDPOINT": endpoint or minio.url, **parameters})
        self.keyless_uri = f"s3://{self.bucket}/{urllib.parse.quote(prefix)}?{query}"
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        self.uri = f"{self.keyless_uri}&{urllib.parse.urlencode(keys)}"
        self.foreign_uploads = self.open_uploads()

    def open_uploads(self):
        """MinIO lists those of every bucket, and other tests kill feeds in the middle of one."""
        listed = self.client.list_multipart_uploads(Bucket=self.bucket)
        return {upload["UploadId"] for upload in listed.get("Uploads", [])}

    def objects(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [entry for page in pages for entry in page.get("Contents", [])]

    def paths(self):
        for entry in self.objects():
            assert entry["Key"].startswith(f"{self.prefix}/")
            path = self.directory / entry["Key"].removeprefix(f"{self.prefix}/")
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                body = self.client.get_object(Bucket=self.bucket, Key=entry["Key"])["Body"]
                path.write_bytes(body.read())
        return super().paths()

    def resolved(self):
        self.paths()
        return super().resolved()


class WebhookOutput:
    """What a Receiver calls for each request."""

    def __init__(self):
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        return Answer()

    @staticmethod
    def body_of(request):
        encoding = request.headers["Content-Encoding"]
        if encoding == "zstd":
            return zstandard.ZstdDecompressor().decompressobj().decompress(request.body)
        return gzip.decompress(request.body) if encoding == "gzip" else request.body

    def bodies(self):
        return [self.body_of(request) for request in self.requests]

    def values(self):
        for body in map(parse, self.bodies()):
            assert list(body) == ["resolved"] or body["length"] == len(body["payload"])
            yield from body.get("payload", [body])

    def rows(self):
        return [value for value in self.values() if not resolved_of(value)]

    def resolved(self):
        bodies = map(self.body_of, reversed(self.requests))
        return next((resolved_of(parse(b)) for b in bodies if b.startswith(b'{"resolved"')), 0)

    def partitions(self):
        return [[to_event(value.get("topic"), value) for value in self.values()]]


class LogOutput:
    """The table sqlsink, in a Database or a Store."""

    def __init__(self, db, uri=None):
        self.db = db
        self.uri = f"{uri or db.uri}?mode=log"

    def resolved(self):
        newest = "SELECT resolved FROM sqlsink WHERE resolved IS NOT NULL ORDER BY message_id DESC"
        rows = self.db.sql(f"{newest} LIMIT 1")
        return resolved_of(parse(rows[0][0])) if rows else 0

    def partitions(self):
        events = defaultdict(list)
        for topic, partition, key, value, resolved in self.db.sql(
            "SELECT topic, partition, key, value, resolved FROM sqlsink ORDER BY message_id"
        ):
            event = to_event(topic, parse(value or resolved), key and parse(key))
            events[topic, partition].append(event)
        return list(events.values())
