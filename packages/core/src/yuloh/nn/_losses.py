"""Layers that hold the options of a loss function."""

from __future__ import annotations

from typing import Literal, TypeVar

from yuloh._engine.errors import check_choice
from yuloh._ops.nn.formulas import REDUCTIONS, Reduction
from yuloh._ops.nn.margin_losses import Distance
from yuloh._tensor import Tensor
from yuloh.nn import functional as F
from yuloh.nn._layer import Layer

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "RNNTLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]

R = TypeVar("R", bound=str)


def _checked(layer: Layer, reduction: R, *others: str) -> R:
    check_choice(f"{type(layer).__name__}: reduction", reduction, (*REDUCTIONS, *others))
    return reduction


class CrossEntropyLoss(Layer):
    """The cross entropy of logits and classes; see `functional.cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight: Tensor | None = weight
        self.ignore_index: int = ignore_index
        self.reduction: Reduction = _checked(self, reduction)
        self.soft_label: bool = soft_label
        self.axis: int = axis
        self.use_softmax: bool = use_softmax
        self.label_smoothing: float = label_smoothing
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
            self.name,
        )


class NLLLoss(Layer):
    """Minus the log-probability of the true class; see `functional.nll_loss`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight: Tensor | None = weight
        self.ignore_index: int = ignore_index
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.nll_loss(input, label, self.weight, self.ignore_index, self.reduction, self.name)


class KLDivLoss(Layer):
    """The Kullback-Leibler divergence; see `functional.kl_div`."""

    def __init__(
        self, reduction: Reduction | Literal["batchmean"] = "mean", log_target: bool = False
    ) -> None:
        super().__init__()
        self.reduction: Reduction | Literal["batchmean"] = _checked(self, reduction, "batchmean")
        self.log_target: bool = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.kl_div(input, label, self.reduction, self.log_target)


class MSELoss(Layer):
    """The squared error; see `functional.mse_loss`."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__()
        self.reduction: Reduction = _checked(self, reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.mse_loss(input, label, self.reduction)


class L1Loss(Layer):
    """The absolute error; see `functional.l1_loss`."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__()
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.l1_loss(input, label, self.reduction, self.name)


class SmoothL1Loss(Layer):
    """The Huber loss; see `functional.smooth_l1_loss`."""

    def __init__(
        self,
        reduction: Reduction = "mean",
        delta: float = 1.0,
        is_huber: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.reduction: Reduction = _checked(self, reduction)
        self.delta: float = delta
        self.is_huber: bool = is_huber
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber, self.name)


class BCELoss(Layer):
    """The binary cross entropy of probabilities; see `functional.binary_cross_entropy`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        self.weight: Tensor | None = weight
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, label, self.weight, self.reduction, self.name)


class BCEWithLogitsLoss(Layer):
    """The binary cross entropy of logits; see `functional.binary_cross_entropy_with_logits`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight: Tensor | None = weight
        self.reduction: Reduction = _checked(self, reduction)
        self.pos_weight: Tensor | None = pos_weight
        self.name: str | None = name

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            logit, label, self.weight, self.reduction, self.pos_weight, self.name
        )


class SoftMarginLoss(Layer):
    """The logistic loss for labels of 1 and -1; see `functional.soft_margin_loss`."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__()
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.soft_margin_loss(input, label, self.reduction, self.name)


class MultiLabelSoftMarginLoss(Layer):
    """The mean logistic loss over classes; see `functional.multi_label_soft_margin_loss`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        self.weight: Tensor | None = weight
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_soft_margin_loss(input, label, self.weight, self.reduction, self.name)


class PoissonNLLLoss(Layer):
    """Minus the log-likelihood of counts; see `functional.poisson_nll_loss`."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-08,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.log_input: bool = log_input
        # `full` hides the method that gathers weights, of which a loss has none.
        self.full: bool = full  # type: ignore[assignment]
        self.epsilon: float = epsilon
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.poisson_nll_loss(
            input, label, self.log_input, self.full, self.epsilon, self.reduction, self.name
        )


class GaussianNLLLoss(Layer):
    """Minus the normal log-density of the label; see `functional.gaussian_nll_loss`."""

    def __init__(
        self,
        full: bool = False,
        epsilon: float = 1e-06,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        # `full` hides the method that gathers weights, of which a loss has none.
        self.full: bool = full  # type: ignore[assignment]
        self.epsilon: float = epsilon
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return F.gaussian_nll_loss(
            input, label, variance, self.full, self.epsilon, self.reduction, self.name
        )


class MarginRankingLoss(Layer):
    """The hinge loss on the order of two scores; see `functional.margin_ranking_loss`."""

    def __init__(
        self, margin: float = 0.0, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        self.margin: float = margin
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return F.margin_ranking_loss(input, other, label, self.margin, self.reduction, self.name)


class HingeEmbeddingLoss(Layer):
    """The hinge loss on distances of pairs; see `functional.hinge_embedding_loss`."""

    def __init__(
        self, margin: float = 1.0, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        self.margin: float = margin
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input, label, self.margin, self.reduction, self.name)


class CosineEmbeddingLoss(Layer):
    """The hinge loss on cosines of pairs; see `functional.cosine_embedding_loss`."""

    def __init__(
        self, margin: float = 0, reduction: Reduction = "mean", name: str | None = None
    ) -> None:
        super().__init__()
        self.margin: float = margin
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return F.cosine_embedding_loss(
            input1, input2, label, self.margin, self.reduction, self.name
        )


class MultiMarginLoss(Layer):
    """The hinge loss over classes; see `functional.multi_margin_loss`."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p: int = p
        self.margin: float = margin
        self.weight: Tensor | None = weight
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_margin_loss(
            input, label, self.p, self.margin, self.weight, self.reduction, self.name
        )


class MultiLabelMarginLoss(Layer):
    """The hinge loss with several true classes; see `functional.multi_label_margin_loss`."""

    def __init__(self, reduction: Reduction = "mean", name: str | None = None) -> None:
        super().__init__()
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_margin_loss(input, label, self.reduction, self.name)


class TripletMarginLoss(Layer):
    """The hinge loss on triplets; see `functional.triplet_margin_loss`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-06,
        swap: bool = False,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.margin: float = margin
        self.p: float = p
        self.epsilon: float = epsilon
        self.swap: bool = swap
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_loss(
            input,
            positive,
            negative,
            self.margin,
            self.p,
            self.epsilon,
            self.swap,
            self.reduction,
            self.name,
        )


class TripletMarginWithDistanceLoss(Layer):
    """The triplet loss with any distance; see `functional.triplet_margin_with_distance_loss`."""

    def __init__(
        self,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.distance_function: Distance | None = distance_function
        self.margin: float = margin
        self.swap: bool = swap
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            input,
            positive,
            negative,
            self.distance_function,
            self.margin,
            self.swap,
            self.reduction,
            self.name,
        )


class CTCLoss(Layer):
    """The connectionist temporal classification loss; see `functional.ctc_loss`."""

    def __init__(
        self, blank: int = 0, reduction: Reduction = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__()
        self.blank: int = blank
        self.reduction: Reduction = _checked(self, reduction)
        self.zero_infinity: bool = zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        return F.ctc_loss(
            log_probs,
            labels,
            input_lengths,
            label_lengths,
            self.blank,
            self.reduction,
            norm_by_times,
            self.zero_infinity,
        )


class RNNTLoss(Layer):
    """The transducer loss; see `functional.rnnt_loss`."""

    def __init__(
        self,
        blank: int = 0,
        fastemit_lambda: float = 0.001,
        reduction: Reduction = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.blank: int = blank
        self.fastemit_lambda: float = fastemit_lambda
        self.reduction: Reduction = _checked(self, reduction)
        self.name: str | None = name

    def forward(
        self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor
    ) -> Tensor:
        return F.rnnt_loss(
            input,
            label,
            input_lengths,
            label_lengths,
            self.blank,
            self.fastemit_lambda,
            self.reduction,
            self.name,
        )
