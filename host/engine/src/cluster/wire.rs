//! A message between processes of one version: a head in JSON, then blobs such as Arrow IPC streams.

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    ipc::{reader::StreamDecoder, writer::StreamWriter},
};
use serde::{Serialize, de::DeserializeOwned};
use wasmill_model::{Error, Result};

/// Each part starts with its length and is padded to this, so that its arrays can be used in place.
const ALIGNMENT: usize = 16;

pub(super) struct Message(Vec<u8>);

impl Message {
    pub fn new(head: &impl Serialize) -> Result<Self> {
        Self(Vec::new()).part(|bytes| serde_json::to_writer(bytes, head).map_err(Error::bug))
    }

    pub fn blob(self, blob: &[u8]) -> Result<Self> {
        self.part(|bytes| {
            bytes.extend_from_slice(blob);
            Ok(())
        })
    }

    pub fn rows(self, rows: &RecordBatch) -> Result<Self> {
        self.part(|bytes| {
            bytes.reserve(wasmill_operators::bytes_of(rows) as usize + 4096);
            let mut writer = StreamWriter::try_new(bytes, rows.schema_ref())?;
            writer.write(rows)?;
            Ok(writer.finish()?)
        })
    }

    fn part(mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Self> {
        let start = self.0.len();
        self.0.resize(start + ALIGNMENT, 0);
        write(&mut self.0)?;
        let length = (self.0.len() - start - ALIGNMENT) as u64;
        self.0[start..][..8].copy_from_slice(&length.to_le_bytes());
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
        Ok(self)
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

/// The parts of a message that follow its head.
pub(super) struct Parts(Buffer);

pub(super) fn open<H: DeserializeOwned>(message: Buffer) -> Result<(H, Parts)> {
    let mut parts = Parts(message);
    let head = serde_json::from_slice(&parts.blob()?).map_err(garbled)?;
    Ok((head, parts))
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::bug(format!(
        "a message within the cluster cannot be read ({cause}); run one build of wasmill on every machine"
    ))
}

impl Parts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn blob(&mut self) -> Result<Buffer> {
        let length = self.0.first_chunk().map(|length| u64::from_le_bytes(*length) as usize);
        let length = length.filter(|length| self.0.len().checked_sub(ALIGNMENT) >= Some(*length));
        let blob = self.0.slice_with_length(
            ALIGNMENT.min(self.0.len()),
            length.ok_or_else(|| garbled("it is cut short"))?,
        );
        self.0.advance((ALIGNMENT + blob.len().next_multiple_of(ALIGNMENT)).min(self.0.len()));
        Ok(blob)
    }

    pub fn rows(&mut self) -> Result<RecordBatch> {
        let rows = StreamDecoder::new().decode(&mut self.blob()?).map_err(garbled)?;
        rows.ok_or_else(|| garbled("it has no rows"))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringArray};

    use super::*;

    #[test]
    fn a_message_comes_back_whole_or_as_an_error() {
        let column: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("é")]));
        let rows = RecordBatch::try_from_iter([("text", column)]).unwrap();
        let batches = [rows.slice(1, 2), rows.slice(0, 0), rows.project(&[]).unwrap()];
        let message = Message::new(&"head").unwrap().blob(b"odd").unwrap();
        let bytes = batches.iter().try_fold(message, Message::rows).unwrap().finish();
        let read = |length| -> Result<_> {
            let (head, mut parts) = open::<String>(Buffer::from(&bytes[..length]))?;
            Ok((
                head,
                parts.blob()?.to_vec(),
                [parts.rows()?, parts.rows()?, parts.rows()?],
                parts.is_empty(),
            ))
        };
        assert_eq!(read(bytes.len()).unwrap(), ("head".into(), b"odd".to_vec(), batches, true));
        assert!((0..bytes.len() - ALIGNMENT).all(|length| read(length).is_err()));
    }
}
