//! Object stores: S3, Azure, GCS and HDFS.
