"""Single-stage object detection. A box is (left, top, right, bottom) unless said otherwise."""
