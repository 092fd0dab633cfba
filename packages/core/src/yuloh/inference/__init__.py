"""Serving exported models."""

from yuloh import version
from yuloh.inference import wrapper
from yuloh.inference._config import Config
from yuloh.inference._converting import convert_to_mixed_precision
from yuloh.inference._kinds import DataType, PlaceType, PrecisionType, get_num_bytes_of_data_type
from yuloh.inference._predictor import Predictor, PredictorPool, Tensor, create_predictor

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "convert_to_mixed_precision",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_version",
    "wrapper",
]


def get_version() -> str:
    """Return lines with the version of Paddle whose interface this is, and that of yuloh."""
    return f"version: {version.api_version}\nyuloh: {version.full_version}\n"
