"""Layers that a module does not list: those of its siblings, and those left out on purpose."""

import sys
from collections.abc import Callable
from typing import Any

from feedline.unsupported import UnsupportedName, unsupported_names

OUT_OF_SCOPE = {
    "recurrent layers": """
        BasicDecoder BeamSearchDecoder DecodeHelper Decoder DynamicRNN GRUCell
        GreedyEmbeddingHelper LSTMCell RNNCell SampleEmbeddingHelper StaticRNN TrainingHelper
        beam_search beam_search_decode dynamic_decode dynamic_gru dynamic_lstm dynamic_lstmp
        gather_tree gru_unit lstm lstm_unit rnn
    """,
    "control flow layers": """
        Assert IfElse Switch While array_length array_read array_write case cond create_array
        is_empty reorder_lod_tensor_by_rank switch_case tensor_array_to_tensor while_loop
    """,
    "detection layers": """
        anchor_generator bipartite_match box_clip box_coder box_decoder_and_assign
        collect_fpn_proposals density_prior_box detection detection_output distribute_fpn_proposals
        generate_mask_labels generate_proposal_labels generate_proposals iou_similarity
        locality_aware_nms matrix_nms multi_box_head multiclass_nms polygon_box_transform prior_box
        prroi_pool psroi_pool retinanet_detection_output retinanet_target_assign roi_align
        roi_perspective_transform roi_pool rpn_target_assign sigmoid_focal_loss ssd_loss
        target_assign yolo_box yolov3_loss
    """,
}


def other_layers(module: str) -> Callable[[str], Any]:
    """Answers for the names that `module` does not list. Paddle's versions moved layers between
    submodules, so each offers them all. A name whose whole family is out of scope says so.
    """

    def find(name: str) -> Any:
        layers = sys.modules[__name__.rpartition(".")[0]]
        if name in vars(layers).get("__all__", ()):
            return getattr(layers, name)
        for family, names in OUT_OF_SCOPE.items():
            if name in names.split():
                raise UnsupportedName(
                    f"{module.removeprefix('feedline.')}.{name} is not supported: {family} are out "
                    "of scope for feedline. Run `feedline check PATH` to list all such uses."
                )
        return unsupported_names(module)(name)

    return find
