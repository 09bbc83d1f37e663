import re
from pathlib import Path

import pytest

from oml.config.loading import load_settings
from oml.config.settings import FIELDS, Settings
from oml.errors import SettingsError
from oml.kafka.client import Clients

TOML = """topic = "from-file"
rule = "paper"
snapshot-keep = 9
features = ["é", "b"]
brokers = ["a:1", "b:2"]

[kafka_options]
client_rack = "r1"
check_crcs = false
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_flags_beat_variables_which_beat_the_file(tmp_path, encoding, newline):
    path = tmp_path / "oml.toml"
    path.write_text(TOML, encoding, newline=newline)
    variables = {"OML_TOPIC": "from-env", "OML_SNAPSHOT_KEEP": "7", "OML_REFIT": "false"}
    settings = load_settings({"topic": "from-flag", "rule": None}, variables, str(path))
    assert settings == Settings(
        topic="from-flag",
        snapshot_keep=7,
        rule="paper",
        refit=False,
        features=("é", "b"),
        brokers="a:1,b:2",
        kafka_options=("client_rack=r1", "check_crcs=False"),
    )


@pytest.mark.parametrize(
    ("flags", "variables", "toml", "message"),
    [
        ({}, {"OML_TOPICS": "t"}, "", "OML_TOPICS. Did you mean topic?"),
        ({}, {}, "rules = 1", "'rules' in"),
        ({}, {}, "[kafka]\ntopic = 't'", "'kafka' in"),
        ({}, {}, "topic = “t”", "straight quotes"),
        ({}, {}, "dim = 2\nDIM = 3", "repeats"),
        ({"rule": "fast"}, {}, "", "--rule. Choose from 'auto', 'paper'"),
        ({}, {"OML_DIM": "0"}, "", "'0' for OML_DIM"),
        ({"snapshot_every_seconds": "nan"}, {}, "", "--snapshot-every-seconds"),
        ({"bounds": "2,1"}, {}, "", "U below L"),
        ({"brokers": "kafka"}, {}, "", "--brokers takes HOST:PORT"),
        ({"features": "a,b", "dim": "3"}, {}, "", "--dim is 3"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, flags, variables, toml, message):
    (tmp_path / "oml.toml").write_text(toml)
    with pytest.raises(SettingsError, match=re.escape(message)):
        load_settings(flags, variables | {"OML_CONFIG": str(tmp_path / "oml.toml")})


def test_what_kubernetes_injects_is_not_a_setting():
    injected = ["OML_PORT", "OML_SERVICE_HOST", "OML_HTTP_SERVICE_PORT", "OML_PORT_9464_TCP_ADDR"]
    assert load_settings({}, dict.fromkeys(injected, "x")) == Settings()


def test_secrets_come_from_files_and_are_never_shown(tmp_path):
    (tmp_path / "token").write_text("hush hush\n")
    assert Settings(api_token_file=str(tmp_path / "token")).secret("api_token") == "hush hush"
    assert "hush" not in repr(load_settings({}, {"OML_SASL_PASSWORD": "hush"}))


@pytest.mark.parametrize("option", ["enable_auto_commit=true", "no_such=1", "linger_ms=soon", "x"])
def test_a_client_option_cannot_be_unknown_or_undo_a_guarantee(option):
    with pytest.raises(SettingsError, match="--kafka-options"):
        Clients(Settings(brokers="127.0.0.1:1", kafka_options=(option,)))


def test_the_page_lists_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z_0-9]+)` \|", page, re.MULTILINE)) == sorted(FIELDS)
    assert [name for name, about in FIELDS.items() if about.metadata["help"] not in page] == []
