import pytest

from latentnav.utils.exceptions import ConfigError
from latentnav.utils.schema import Fraction, PositiveInt, Schema


class TrainingConfig(Schema):
    updates: PositiveInt = 1
    ratio: Fraction = 0.5


class RootConfig(Schema):
    training: TrainingConfig


def test_positive_int_accepts_integral_float():
    assert repr(TrainingConfig.parse({"updates": 1e5}, "file").updates) == "100000"


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"updats": 1}, ": unknown key 'updats'; did you mean 'updates'?"),
        ({"zzz": 1}, ": unknown key 'zzz'; choose from updates, ratio"),
        ({"updates": 1.5}, ".updates: input should be a valid integer, not 1.5"),
        ({"updates": True}, ".updates: input should be a valid integer, not True"),
        ({"ratio": "0.5"}, ".ratio: input should be a valid number, not '0.5'"),
        ({"ratio": float("nan")}, ".ratio: input should be a finite number, not nan"),
        ({"ratio": 2}, ".ratio: input should be less than or equal to 1, not 2"),
        (None, ": expected keys with values"),
    ],
)
def test_parse_reports_source_key_and_cause(training, message):
    with pytest.raises(ConfigError) as error:
        RootConfig.parse({"training": training}, "params.yaml")
    assert str(error.value) == f"params.yaml: training{message}"


def test_parse_truncates_long_value_in_message():
    with pytest.raises(ConfigError) as error:
        TrainingConfig.parse({"ratio": "x" * 10_000}, "params.yaml")
    assert len(str(error.value)) < 100
