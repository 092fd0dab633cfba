"""Layers: the parts that networks are built from."""

from yuloh.nn import attention as attention
from yuloh.nn import clip as clip
from yuloh.nn import decode as decode
from yuloh.nn import functional as functional
from yuloh.nn import init as init
from yuloh.nn import initializer as initializer
from yuloh.nn import layer as layer
from yuloh.nn import loss as loss
from yuloh.nn import quant as quant
from yuloh.nn import utils as utils
from yuloh.nn._activations import *
from yuloh.nn._batch_norm import *
from yuloh.nn._cells import *
from yuloh.nn._clip import *
from yuloh.nn._containers import *
from yuloh.nn._convolution import *
from yuloh.nn._decoding import *
from yuloh.nn._dense import *
from yuloh.nn._distances import *
from yuloh.nn._dropouts import *
from yuloh.nn._hierarchies import *
from yuloh.nn._layer import *
from yuloh.nn._losses import *
from yuloh.nn._multi_head import *
from yuloh.nn._normalization import *
from yuloh.nn._padding import *
from yuloh.nn._parameter import *
from yuloh.nn._pooling import *
from yuloh.nn._recurrent import *
from yuloh.nn._spatial import *
from yuloh.nn._transformer import *
