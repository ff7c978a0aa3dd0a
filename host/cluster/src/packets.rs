//! The engine's packets as rows that DataFusion can shuffle.
//!
//! A shuffle sends a row wherever DataFusion's own hash says, and that hash may change with any
//! release. Key groups must not, so the engine has chosen each packet's seat already. The row is
//! hashed on a token instead, which has been found to land on that seat. Tokens are never stored.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{Array, ArrayRef, AsArray, LargeBinaryArray, RecordBatch, UInt64Array},
    buffer::{Buffer, OffsetBuffer},
    datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type},
};
use datafusion::{
    common::{Result, exec_err},
    physical_expr::{Partitioning, expressions::Column},
    physical_plan::{metrics::Time, repartition::BatchPartitioner},
};
use wasmill_engine::cluster::Packet;

/// A row holds a packet, or else closes a sender's packets to one receiver with their count.
pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let token = Field::new("token", DataType::UInt64, false);
    let rest = [("packet", DataType::LargeBinary), ("count", DataType::UInt64)];
    let fields = [token].into_iter().chain(rest.map(|(name, data_type)| Field::new(name, data_type, true)));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
});

pub(crate) fn by_token(partitions: usize) -> Partitioning {
    Partitioning::Hash(vec![Arc::new(Column::new("token", 0))], partitions)
}

/// For each of a shuffle's tasks, a token that leads there.
pub(crate) fn tokens(tasks: usize) -> Result<Vec<u64>> {
    let mut partitioner = BatchPartitioner::try_new(by_token(tasks), Time::new(), 0, 1)?;
    let (mut tokens, mut candidates) = (vec![None; tasks], 0..);
    loop {
        let tried: ArrayRef = Arc::new(UInt64Array::from_iter_values(candidates.by_ref().take(8 * tasks)));
        partitioner.partition(RecordBatch::try_from_iter([("token", tried)])?, |task, rows| {
            tokens[task] =
                tokens[task].or(rows.column(0).as_primitive::<UInt64Type>().values().first().copied());
            Ok(())
        })?;
        if let Some(tokens) = tokens.iter().copied().collect() {
            return Ok(tokens);
        }
    }
}

/// `tokens` has one for each receiver.
pub(crate) fn pack(packets: Vec<Packet>, tokens: &[u64]) -> Result<Vec<RecordBatch>> {
    let batch = |tokens: Vec<u64>, packets: LargeBinaryArray, counts: UInt64Array| {
        let columns: Vec<ArrayRef> =
            vec![Arc::new(UInt64Array::from(tokens)), Arc::new(packets), Arc::new(counts)];
        RecordBatch::try_new(SCHEMA.clone(), columns)
    };
    let (mut batches, mut counts) = (Vec::new(), vec![0; tokens.len()]);
    for Packet { to, bytes } in packets {
        counts[to] += 1;
        let packet = LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None);
        batches.push(batch(vec![tokens[to]], packet, UInt64Array::new_null(1))?);
    }
    batches.push(batch(tokens.to_vec(), LargeBinaryArray::new_null(tokens.len()), counts.into())?);
    Ok(batches)
}

/// All that the senders sent. A stream that ended early without an error must not lose rows.
pub(crate) fn unpack(batches: &[RecordBatch], senders: usize) -> Result<Vec<Buffer>> {
    let (mut packets, mut counts) = (Vec::new(), Vec::new());
    for batch in batches {
        let column = batch.column(1).as_binary::<i64>();
        let packet = |row: usize| {
            column
                .values()
                .slice_with_length(column.value_offsets()[row] as usize, column.value_length(row) as usize)
        };
        packets.extend((0..column.len()).filter(|row| column.is_valid(*row)).map(packet));
        counts.extend(batch.column(2).as_primitive::<UInt64Type>().iter().flatten());
    }
    if counts.len() != senders || counts.iter().sum::<u64>() != packets.len() as u64 {
        return exec_err!("a worker's output was cut short");
    }
    Ok(packets)
}
