"""What every front shares: the bounded queue, the producer loop and recycled buffers."""
