//! Runs a query: the dataflow, the driver and the checkpoint.
