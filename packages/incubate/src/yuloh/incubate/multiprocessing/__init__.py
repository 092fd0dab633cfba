"""Python's `multiprocessing`, in which a tensor that is sent shares its memory."""

from multiprocessing import *

from yuloh.incubate.multiprocessing import reductions as reductions

reductions.init_reductions()
