"""`Pipeline`'s methods by kind, under tf.data's names and arguments. Each builds a stage."""
