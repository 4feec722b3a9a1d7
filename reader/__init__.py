"""Everything on the host: batches, queues, producers, pipelines, workers and file formats."""
