"""YOLOv3. `anchors` lists the width and height of each, in pixels."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, apply
from feedline.program.ops.detection import yolo


@export("layers.detection")
def yolov3_loss(
    x: Variable,
    gt_box: Variable,
    gt_label: Variable,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Variable | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Variable:
    """A loss for each image. `gt_box` is (x, y, width, height) as shares, padded with zeros."""
    op = yolo.YoloLoss(
        anchors=list(anchors),
        anchor_mask=list(anchor_mask),
        class_num=class_num,
        ignore_thresh=float(ignore_thresh),
        downsample_ratio=downsample_ratio,
        use_label_smooth=bool(use_label_smooth),
        scale_x_y=float(scale_x_y),
    )
    return apply(op, x, gt_box, as_indices(gt_label), gt_score, name=name)


@export("layers.detection")
def yolo_box(
    x: Variable,
    img_size: Variable,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> tuple[Variable, ...]:
    """Boxes [images, M, 4] in the pixels of `img_size`, and scores [images, M, classes]."""
    op = yolo.YoloBox(
        anchors=list(anchors),
        class_num=class_num,
        conf_thresh=float(conf_thresh),
        downsample_ratio=downsample_ratio,
        clip_bbox=bool(clip_bbox),
        scale_x_y=float(scale_x_y),
    )
    return tuple(Layer(op.type, name).apply(op, x, img_size))
