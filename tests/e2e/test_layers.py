"""The rules of tools/layers.py, which ./dev lint applies, catch what they are meant to."""

import pytest

import layers


@pytest.mark.parametrize(
    ("folder", "code", "said"),
    [
        ("job", "if (is_kafka) return;", "a kind of sink: is_kafka"),
        ("feed", "bool IsMirror();", "a kind of sink: IsMirror"),
        ("verify", "S3Client client;", "a kind of sink: S3Client"),
        ("server", 'if (sink.uri.scheme == "file") return;', "a sink's scheme"),
        ("server", '#include "sink/sql/target.h"', "must not include"),
        ("source", "if (options.envelope == wanted) return;", "an envelope or a format"),
        ("source", "bool is_avro;", "an envelope or a format"),
        ("source", '#include "spec/options.h"', "must not include"),
        ("job", "std::string slot_;", "what only a source knows"),
        ("job", '#include "cluster/keys.h"', "must not include"),
    ],
)
def test_a_folder_is_refused_what_it_should_not_know(folder, code, said):
    faults = list(layers.faults_in(folder, code, layers.folder_order()))
    assert len(faults) == 1
    assert said in faults[0]


def test_comments_and_messages_may_name_anything():
    code = 'return Error{"use Kafka or a mirror"};  // Or drop the slot.'
    assert list(layers.faults_in("job", code, layers.folder_order())) == []
