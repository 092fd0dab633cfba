"""Paddle's PIR programs: the rules that give its operators, and the files that hold them."""

from yuloh._formats.export.pir.files import Exported, exported, save

__all__ = ["Exported", "exported", "save"]
