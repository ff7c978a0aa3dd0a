//! The bindings of `wit/`.

wasmtime::component::bindgen!({ path: "../../wit", world: "guest", imports: { default: trappable } });

pub use exports::wasmill::abi::functions::Guest as Exports;
pub use wasmill::abi::{host, types, types::*};

impl From<crate::Moment> for Moment {
    fn from(moment: crate::Moment) -> Self {
        Self {
            batch_id: moment.batch_id,
            time_ms: moment.batch_time.div_euclid(1000),
            watermark_ms: moment.watermark.map(|time| time.div_euclid(1000)),
        }
    }
}

impl Table {
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(Vec::len).sum()
    }
}
