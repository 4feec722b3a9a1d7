import os

import jax
import numpy as np
from common import BATCH, EPOCHS, MID_EPOCH, SAMPLES, report
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from feedline import Pipeline, prefetch_to_device

address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
jax.distributed.initialize(address, 2, int(os.environ["PROCESS"]), coordinator_bind_address=address)
rows = NamedSharding(Mesh(np.array(jax.devices()), "data"), PartitionSpec("data"))


def train(state=None):
    pipeline = Pipeline.range(SAMPLES).shuffle(SAMPLES, seed=0).shard().batch(BATCH).repeat(EPOCHS)
    batches, seen, states = prefetch_to_device(pipeline, rows), [], []
    if state is not None:
        batches.set_state(state)
    for batch in batches:
        assert batch.shape == (2 * BATCH,)
        seen.append(batch.addressable_data(0).tolist())
        states.append(batches.get_state())
    return seen, states


whole, states = train()
rest, _ = train(states[MID_EPOCH - 1])
report(jax.process_index(), {"pipeline": {"whole": whole, "resumed": {MID_EPOCH: rest}}})
