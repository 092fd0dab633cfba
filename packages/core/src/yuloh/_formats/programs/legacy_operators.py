"""How the operators of protobuf programs are spelled as those of today."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from yuloh._formats.programs.model import Attribute


class Spelling(NamedTuple):
    """An operator's present name, the slots of its operands and results, and renamed attributes.

    A slot is a list of alternatives. A name that ends in `*` stands for a list of tensors.
    """

    name: str
    operands: Sequence[Sequence[str]]
    results: Sequence[str]
    renamed: Mapping[str, str]


# old=new(operands; old attribute>new attribute)results, where each part may be left out. The
# operands default to X and the results to Out. `-` is a slot that never has anything.
_ENTRIES: Final = """
abs acos acosh angle as_complex as_real asin asinh atan atanh bernoulli bitwise_not ceil celu conj
channel_shuffle cholesky clip_by_norm cos cosh cumprod cumsum digamma eigvals elu erf erfinv exp
expm1 fft_c2c fft_c2r fft_r2c fill_diagonal flip floor frame gelu gumbel_softmax imag is_empty
lgamma log log10 log1p log2 log_softmax logcumsumexp logical_not logit logsigmoid logsumexp lrn
matrix_power maxout memcpy overlap_add p_norm pixel_shuffle pixel_unshuffle poisson real reciprocal
relu relu6 renorm round rsqrt selu shard_index share_data shuffle_channel sigmoid sign silu sin sinh
softmax softplus softsign sqrt square squared_l2_norm stanh swish tan tanh tanh_shrink
temporal_shift mish thresholded_relu trunc assign lod_array_length rrelu reverse pad multinomial
identity_loss nanmedian brelu=hardtanh hard_shrink=hardshrink hard_sigmoid=hardsigmoid
hard_swish=hardswish mean=mean_all diag_v2=diag flatten_contiguous_range=flatten
flatten2=flatten_to_matrix flatten=flatten_to_matrix isfinite_v2=isfinite isinf_v2=isinf
isnan_v2=isnan fill_zeros_like=zeros_like fill_any=fill fill_any_like=full_like arg_max=argmax
arg_min=argmin determinant=det(Input) diag_embed(Input) diagonal(Input) trace(Input)
inverse(Input)Output shape(Input) shape64(input)out size=numel(Input) slogdeterminant=slogdet(Input)
where_index=nonzero(Condition) print(In) assert(Cond)- i0(x)out i0e(x)out i1(x)out i1e(x)out
gammaln(x)out polygamma(x)out nextafter(x,y)out copysign(x,y)out gammaincc(x,y)out swiglu(x,y)out
index_put(x,indices*,value)out bitwise_left_shift(x,y)out bitwise_right_shift(x,y)out
masked_fill(x,mask,value)out cummax(x)out,indices cummin(x)out,indices argsort(X)Out,Indices
kthvalue(X)Out,Indices mode(X)Out,Indices eig(X)Eigenvalues,Eigenvectors
eigh(X)Eigenvalues,Eigenvectors qr(X)Q,R eigvalsh(X;UPLO>uplo)Eigenvalues svd(X)U,S,VH
lu(X;pivots>pivot)Out,Pivots,Infos lu_unpack(X,Pivots)Pmat,L,U
lstsq(X,Y)Solution,Residuals,Rank,SingularValues matrix_rank broadcast_tensors(X*)Out*
meshgrid(X*)Out* multi_dot(X*) stack(X*)Y sum=add_n(X*) unbind(X)Out* unstack(X)Y* fold(X)Y
unfold(X)Y unique(X)Out,Indices,Index,Counts einsum(Operands*) unique_consecutive(X)Out,Index,Counts
norm(X)Out,Norm

elementwise_add=add(X,Y) elementwise_sub=subtract(X,Y) elementwise_mul=multiply(X,Y)
elementwise_div=divide(X,Y) elementwise_floordiv=floor_divide(X,Y) elementwise_mod=remainder(X,Y)
elementwise_max=maximum(X,Y) elementwise_min=minimum(X,Y) elementwise_pow(X,Y)
elementwise_fmax=fmax(X,Y) elementwise_fmin=fmin(X,Y) elementwise_heaviside=heaviside(X,Y)
equal(X,Y) equal_all(X,Y) greater_equal(X,Y) greater_than(X,Y) less_equal(X,Y) less_than(X,Y)
logical_and(X,Y) logical_or(X,Y) logical_xor(X,Y) not_equal(X,Y) bitwise_and(X,Y) bitwise_or(X,Y)
bitwise_xor(X,Y) complex(X,Y) atan2(X1,X2) lerp(X,Y,Weight) where(Condition,X,Y) dist(X,Y)
allclose(Input,Other,Rtol,Atol) isclose(Input,Other,Rtol,Atol) clip(X,Min,Max)
scale(X,ScaleTensor,BiasTensor) pow(X,FactorTensor;factor>y) increment(X;step>value)
cast(X;out_dtype>dtype) leaky_relu(X;alpha>negative_slope) softshrink(X;lambda>threshold)

matmul=legacy_matmul(X,Y;transpose_X>transpose_x,transpose_Y>transpose_y) bmm(X,Y) dot(X,Y)
matmul_v2=matmul(X,Y;trans_x>transpose_x,trans_y>transpose_y) mul=matmul_with_flatten(X,Y) kron(X,Y)
mv(X,Vec) cross(X,Y;dim>axis) addmm(Input,X,Y;Beta>beta,Alpha>alpha) fc(Input,W,Bias) solve(X,Y)
baddbmm(Input,X,Y;Beta>beta,Alpha>alpha) cholesky_solve(X,Y) triangular_solve(X,Y)
bilinear_tensor_product=bilinear(X,Y,Weight,Bias)

reduce_sum=sum(X;dim>axis,out_dtype>dtype) reduce_mean=mean(X;dim>axis) reduce_max=max(X;dim>axis)
reduce_min=min(X;dim>axis) reduce_prod=prod(X;dim>axis) reduce_all=all(X;dim>axis)
reduce_any=any(X;dim>axis) reduce_amax=amax(X;dim>axis) reduce_amin=amin(X;dim>axis)
frobenius_norm(X;dim>axis) top_k=topk(X,K)Out,Indices top_k_v2=topk(X,K)Out,Indices
histogram(X,Weight) bincount(X,Weights) searchsorted(SortedSequence,Values)

fill_constant=full(ShapeTensor|ShapeTensorList*,ValueTensor) assign_value(-) eye(-,-) randperm()
fill_constant_batch_size_like=full_batch_size_like(Input) empty(ShapeTensor|ShapeTensorList*)
range=arange(Start,End,Step) linspace(Start,Stop,Num) logspace(Start,Stop,Num,Base)
gaussian_random=gaussian(ShapeTensor|ShapeTensorList*) randint(ShapeTensor|ShapeTensorList*)
uniform_random=uniform(ShapeTensor|ShapeTensorList*) tril_indices()out triu_indices()out

reshape(X,ShapeTensor*|Shape) reshape2=reshape(X,ShapeTensor*|Shape) transpose(X;axis>perm)
transpose2=transpose(X;axis>perm) squeeze(X;axes>axis) squeeze2=squeeze(X;axes>axis) tril_triu=tril
unsqueeze(X,AxesTensor|AxesTensorList*;axes>axis) concat(X*,AxisTensor) roll(X,ShiftsTensor)
unsqueeze2=unsqueeze(X,AxesTensor|AxesTensorList*;axes>axis)
expand_as_v2=expand_as(X,Y|target_tensor) split(X,SectionsTensorList*,AxisTensor)Out*
expand_v2=expand(X,Shape|expand_shapes_tensor*)
expand=tile(X,ExpandTimes|expand_times_tensor*;expand_times>repeat_times)
tile(X,RepeatTimes|repeat_times_tensor*) repeat_interleave(X,RepeatsTensor;Repeats>repeats,dim>axis)
crop_tensor=crop(X,Shape|ShapeTensor*,Offsets|OffsetsTensor*) pad2d(X,Paddings)
pad3d(X,Paddings;value>pad_value) fill_diagonal_tensor(X,Y)

slice(Input,StartsTensor|StartsTensorList*,EndsTensor|EndsTensorList*)
strided_slice(Input,StartsTensor|StartsTensorList*,EndsTensor|EndsTensorList*,StridesTensor|StridesTensorList*)
set_value(Input,ValueTensor,StartsTensorList*,EndsTensorList*,StepsTensorList*) gather(X,Index,Axis)
gather_nd(X,Index) index_select(X,Index;dim>axis) index_sample(X,Index) index_add(X,Index,AddValue)
scatter(X,Ids,Updates) scatter_nd_add(X,Index,Updates) multiplex(X*,Ids)
take_along_axis(Input,Index;Axis>axis)Result masked_select(X,Mask)Y
put_along_axis(Input,Index,Value;Axis>axis,Reduce>reduce,Include_self>include_self)Result
read_from_array=array_read(X,I) write_to_array=array_write(-,X,I)
tensor_array_to_tensor=array_to_tensor(X)Out,OutIndex

lp_pool2d(x)out fractional_max_pool2d(x)out,mask fractional_max_pool3d(x)out,mask
reduce_as(x,target)out hierarchical_sigmoid=hsigmoid_loss(X,Label,W,Bias,PathTable,PathCode)
conv2d(Input,Filter,Bias)Output depthwise_conv2d(Input,Filter,Bias)Output conv3d(Input,Filter)Output
conv2d_transpose(Input,Filter)Output depthwise_conv2d_transpose(Input,Filter)Output
conv3d_transpose(Input,Filter)Output pool2d(X;ksize>kernel_size) pool3d(X;ksize>kernel_size)
max_pool2d_with_index(X;ksize>kernel_size)Out,Mask
max_pool3d_with_index(X;ksize>kernel_size)Out,Mask unpool(X,Indices;paddings>padding)
unpool3d(X,Indices) grid_sampler=grid_sample(X,Grid)Output affine_grid(Theta,OutputShape)Output
prelu(X,Alpha) affine_channel(X,Scale,Bias)
batch_norm(X,Mean,Variance,Scale,Bias;data_layout>data_format)Y instance_norm(X,Scale,Bias)Y
sync_batch_norm(X,Mean,Variance,Scale,Bias;data_layout>data_format)Y layer_norm(X,Scale,Bias)Y
group_norm(X,Scale,Bias;data_layout>data_format)Y spectral_norm(Weight,U,V)
dropout(X;dropout_prob>p,dropout_implementation>mode) lookup_table(W,Ids)
lookup_table_v2=embedding(Ids,W) one_hot_v2=one_hot(X,depth_tensor;depth>num_classes)
softmax_with_cross_entropy=cross_entropy_with_softmax(Logits,Label)Softmax,Loss bce_loss(X,Label)
sigmoid_cross_entropy_with_logits(X,Label,pos_weight) huber_loss(X,Y)Out,Residual
kldiv_loss(X,Target)Loss log_loss(Predicted,Labels)Loss nll_loss(X,Label,Weight)
label_smooth(X,PriorDist)

rnn(Input,PreState*,WeightList*,SequenceLength)Out,-,State* stft(X,Window) row_conv(X,Filter)
sequence_mask(X,MaxLenTensor;maxlen>max_len)Y gather_tree(Ids,Parents)
viterbi_decode(Input,Transition,Length)Scores,Path
warpctc(Logits,Label,LogitsLength,LabelLength)Loss

roi_align(X,ROIs,RoisNum) roi_pool(X,ROIs,RoisNum) psroi_pool(X,ROIs,RoisNum)
deformable_conv(Input,Offset,Filter,Mask)Output
deformable_conv_v1=deformable_conv(Input,Offset,Filter)Output prior_box(Input,Image)Boxes,Variances
box_coder(PriorBox,PriorBoxVar,TargetBox)OutputBox yolo_box(X,ImgSize)Boxes,Scores
nms(Boxes;iou_threshold>threshold)KeepBoxesIdxs matrix_nms(BBoxes,Scores)Out,Index,RoisNum
multiclass_nms=multiclass_nms3(BBoxes,Scores)
multiclass_nms2=multiclass_nms3(BBoxes,Scores)Out,Index
multiclass_nms3(BBoxes,Scores,RoisNum)Out,Index,NmsRoisNum
generate_proposals_v2=generate_proposals(Scores,BboxDeltas,ImShape,Anchors,Variances;pre_nms_topN>pre_nms_top_n,post_nms_topN>post_nms_top_n)RpnRois,RpnRoiProbs,RpnRoisNum
distribute_fpn_proposals(FpnRois,RoisNum)MultiFpnRois*,MultiLevelRoIsNum*,RestoreIndex

quantize_linear(X,Scale,ZeroPoint)Y dequantize_linear(X,Scale,ZeroPoint)Y
fake_quantize_dequantize_abs_max(X)Out,OutScale moving_average_abs_max_scale
fake_channel_wise_quantize_dequantize_abs_max(X)Out,OutScale fake_dequantize_max_abs(X,Scale)
fake_quantize_dequantize_moving_average_abs_max(X,InScale) fake_quantize_range_abs_max(X,InScale)
fake_quantize_moving_average_abs_max(X,InScale) dequantize_abs_max(X,Scale)
"""
_RESIZES: Final = " ".join(
    f"{method}_interp{version}={method}_interp(X,OutSize,SizeTensor*,Scale;data_layout>data_format)"
    for method in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
    for version in ("", "_v2")
)
_ENTRY: Final = re.compile(r"(\w+)(?:=(\w+))?(?:\(([^;)]*);?([^)]*)\)(\S*))?")


def _spellings() -> dict[str, Spelling]:
    found = {}
    for entry in _ENTRY.finditer(_ENTRIES + _RESIZES):
        old, new, inputs, renamed, outputs = entry.groups()
        slots = ("X" if inputs is None else inputs).split(",")
        found[old] = Spelling(
            new or old,
            [slot.split("|") for slot in slots if slot],
            (outputs or "Out").split(","),
            dict(re.findall(r"(\w+)>(\w+)", renamed or "")),
        )
    return found


SPELLINGS: Final = _spellings()
# Fields that held a list of numbers for each dtype, before one held them all.
_VALUE_LISTS: Final = ("bool", "fp16", "fp32", "fp64", "int32", "int64")


def _exact(text: str) -> Attribute | None:
    for kind, parse in (("i64", int), ("f64", float)):
        try:
            return Attribute("i64" if kind == "i64" else "f64", parse(text))
        except ValueError:
            continue
    return None


def modernise(old: str, name: str, present: list[bool], attributes: dict[str, Attribute]) -> str:
    """Mend the `attributes` that changed by more than their names, and return the operator's name.

    `present` says which of its operands the operator has.
    """
    plain = {key: attribute.plain() for key, attribute in attributes.items()}
    if old in ("assign_value", "set_value"):
        for key in (f"{kind}_values" for kind in _VALUE_LISTS):
            if plain.get(key) and not plain.get("values"):
                attributes["values"] = attributes[key]
        attributes.setdefault("values", Attribute("array", ()))
    for key in ("str_value", "rtol", "atol"):
        if isinstance(text := plain.get(key), str) and (number := _exact(text)) is not None:
            attributes[key.removeprefix("str_")] = number
    if old.endswith("_interp"):
        attributes["follows_scale"] = Attribute("bool", False)
    if old == "dropout":
        attributes.setdefault("mode", Attribute("str", "downgrade_in_infer"))
    if old in ("dropout", "batch_norm", "sync_batch_norm", "rnn", "rrelu"):
        attributes.setdefault("is_test", Attribute("bool", True))
    if old == "tril_triu" and not plain.get("lower"):
        return "triu"
    if old == "split" and plain.get("num"):
        return "split_with_num"
    if old == "set_value" and present[1]:
        return "set_value_with_tensor"
    if old == "repeat_interleave" and present[1]:
        return "repeat_interleave_with_tensor_index"
    return name
