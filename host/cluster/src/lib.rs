//! Running a query's batches on workers.
