"""Converting what the user's function or command returns for a metric to a value with a standard error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.evaluation import FloatArray, Measurement
from sciglass_opt.evaluation.statistics import estimate_mean, estimate_weighted_mean

_MAX_QUOTED_LENGTH = 80


def convert_to_measurement(return_value: Any, source_label: str) -> Measurement:
    """Return the measurement that `return_value` stands for.

    Args:
        return_value: One of these:

            - A number, which gets an error of 0.
            - A `Measurement`, a tuple `(value, error)`, or a dict with the keys `value` and `error`.
            - An array with a number for each event, which gives their mean.
            - A dict with such arrays under `values` and `weights`, which gives their weighted mean.
        source_label: What an error message calls the code that returned it.

    Raises:
        UserError: `return_value` has none of these forms, or contains NaN or infinity.
    """
    match return_value:
        case Measurement(value, error) | tuple([value, error]) | {"value": value, "error": error}:
            pair = convert_to_array([value, error], source_label)
            if pair.shape != (2,) or pair[1] < 0:
                raise UserError(
                    f"{source_label} returned {_abbreviate_repr(return_value)}, "
                    "which is not a value and an error of 0 or more"
                )
            return Measurement(*pair.tolist())
        case {"values": values, "weights": weights}:
            return _convert_weighted_values(values, weights, source_label)
        case list([_, _]):
            # This could be two events, or a value and its error.
            raise UserError(
                f"{source_label} returned the list {return_value}; give a value and its error as a tuple, or by name"
            )
    values = convert_to_array(return_value, source_label)
    if values.ndim == 0:
        return Measurement(float(values), 0.0)
    if values.ndim > 1 or values.size < 2:
        raise UserError(
            f"{source_label} returned an array of shape {values.shape}; a mean needs one row of 2 numbers or more"
        )
    return estimate_mean(values)


def _convert_weighted_values(raw_values: Any, raw_weights: Any, source_label: str) -> Measurement:
    values = convert_to_array(raw_values, source_label)
    weights = convert_to_array(raw_weights, source_label)
    if values.ndim != 1 or values.shape != weights.shape:
        raise UserError(
            f"{source_label} returned values of shape {values.shape} and weights of shape {weights.shape}; "
            "both must have one number per event"
        )
    with prefix_errors(source_label):
        return estimate_weighted_mean(values, weights)


def convert_to_array(return_value: Any, source_label: str) -> FloatArray:
    """Return `return_value` as finite floats of any shape, or raise a `UserError` that names `source_label`."""
    try:
        # numpy would convert None to NaN, and parse a string.
        if return_value is None or isinstance(return_value, str | Mapping):
            raise TypeError
        # Through a list, a missing entry of an awkward or masked array becomes NaN and not an arbitrary number.
        plain_value = return_value.tolist() if hasattr(return_value, "tolist") else return_value
        numbers = np.array(plain_value, dtype=float)
    except TypeError, ValueError:
        raise UserError(
            f"{source_label} returned {_abbreviate_repr(return_value)}; "
            "it should return a number, a tuple (value, error), or an array with a number for each event"
        ) from None
    nonfinite_count = np.count_nonzero(~np.isfinite(numbers))
    if nonfinite_count:
        message = f"{source_label} returned {'infinity' if np.isinf(numbers).any() else 'NaN'}"
        if numbers.size > 2:
            message += f" for {nonfinite_count} of {numbers.size} events"
        raise UserError(message)
    return numbers


def _abbreviate_repr(obj: Any) -> str:
    return " ".join(repr(obj).split())[:_MAX_QUOTED_LENGTH]
