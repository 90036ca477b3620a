"""Pydantic base class and constrained types for validating settings and scenes."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from latentnav.utils.exceptions import ConfigError


def _coerce_integral_float(value: object) -> object:
    """Convert an integral float to `int`, because YAML parses a count like `1e5` as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


FiniteFloat = Annotated[float, Field(strict=True, allow_inf_nan=False)]
PositiveFloat = Annotated[FiniteFloat, Field(gt=0)]
NonNegativeFloat = Annotated[FiniteFloat, Field(ge=0)]
Fraction = Annotated[FiniteFloat, Field(ge=0, le=1)]
NonNegativeInt = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_coerce_integral_float)]
PositiveInt = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_coerce_integral_float)]


def format_unknown_choice(category: str, name: object, choices: Iterable[str]) -> str:
    """Return an error message for an unknown `name`, with the closest of `choices` or all of them.

    Args:
        category: A noun for what `name` should identify, such as "stage".
        name: The rejected value.
        choices: The valid values.
    """
    choices, name = list(choices), str(name)[:200]
    matches = get_close_matches(name, choices, n=1)
    hint = f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(choices)}"
    return f"unknown {category} '{name}'; {hint}"


class Schema(BaseModel):
    """An immutable model that rejects unknown keys."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known_keys = cls.model_fields
            for key in data:
                if key not in known_keys:
                    raise ValueError(format_unknown_choice("key", key, known_keys))
        return data

    @classmethod
    def parse(cls, data: object, source: str) -> Self:
        """Validate `data`, and return it as an instance.

        Args:
            data: Parsed JSON or YAML.
            source: The origin of `data`, such as a filename. It starts the error message.

        Raises:
            ConfigError: With the key and the cause of the first validation error.
        """
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            detail = error.errors()[0]
        cause = detail["msg"].removeprefix("Value error, ")
        if detail["type"] in ("tuple_type", "too_long"):  # JSON and YAML have no tuples
            cause = cause.replace("Tuple", "List").replace("tuple", "list")
        if detail["type"] == "missing":
            cause = "missing; add it"
        elif detail["type"] in ("model_type", "model_attributes_type"):
            cause = "expected keys with values"
        elif detail["type"] == "union_tag_not_found":
            cause = f"{detail['ctx']['discriminator']} is missing; add it"
        elif detail["type"] == "union_tag_invalid":
            tags = {name: str(text).replace("'", "") for name, text in detail["ctx"].items()}
            cause = format_unknown_choice(
                tags["discriminator"], tags["tag"], tags["expected_tags"].split(", ")
            )
        elif detail["type"] != "value_error" and not isinstance(detail["input"], dict | list):
            cause += f", not {reprlib.repr(detail['input'])}"
        key = ".".join(str(part) for part in detail["loc"] if part != "[key]")
        raise ConfigError(": ".join(filter(None, (source, key, cause[0].lower() + cause[1:]))))
