"""Python's `multiprocessing`, in which a tensor that is sent shares its memory with the receiver."""

from multiprocessing import *

from yuloh.incubate.multiprocessing import reductions as reductions

reductions.init_reductions()
