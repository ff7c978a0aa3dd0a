//! A guest without the SDK. Its map `lie` echoes a STRING column, and breaks the rule that a row names.

wit_bindgen::generate!({ path: "../../../wit", world: "guest" });

use exports::wasmill::abi::functions::Guest;
use wasmill::abi::{host, types::*};

pub struct Liar;

#[cfg(target_family = "wasm")]
export!(Liar);

fn signature() -> Signature {
    let columns = || "value STRING".to_owned();
    Signature {
        kind: FunctionKind::Map,
        input: columns(),
        output: columns(),
        state: Vec::new(),
        initial: None,
    }
}

fn unsupported<T>() -> Result<T, Failure> {
    Err(Failure { message: "not a sink, and not stateful".into(), retryable: false })
}

impl Guest for Liar {
    fn describe() -> Vec<FunctionInfo> {
        let (name, doc) = ("lie".into(), String::new());
        vec![FunctionInfo { name, doc, params: Vec::new(), signature: signature(), extras: Vec::new() }]
    }

    fn configure(_: String, _: String) -> Result<Signature, String> {
        Ok(signature())
    }

    fn start(_: Context) -> Result<(), Failure> {
        Ok(())
    }

    fn transform(_: Moment, mut data: Table) -> Result<Outcome, Failure> {
        let text = String::from_utf8_lossy(&data.buffers[2]).into_owned();
        let (mut handled, mut owners, mut failures) = (data.rows, Vec::new(), Vec::new());
        match text.split_once('!').and_then(|(_, rest)| rest.split_once('.')).map_or("", |(lie, _)| lie) {
            "few" => data.rows -= 1,
            "many" => {
                data.rows += 1;
                data.buffers[1].extend((text.len() as u32).to_le_bytes());
            }
            "offsets" => data.buffers[1][4..8].copy_from_slice(&(-5_i32).to_le_bytes()),
            "short" => data.buffers[2].truncate(1),
            "utf8" => data.buffers[2][0] = 0xff,
            "owner" => owners = 7_000_000_u32.to_le_bytes().repeat(data.rows as usize),
            "idle" => handled = 0,
            "failure" => {
                failures.extend(unsupported::<()>().err().map(|error| ItemFailure { item: handled, error }))
            }
            "state" => drop(host::read(0, 0, &[])),
            _ => {}
        }
        Ok(Outcome {
            handled,
            effects: Effects { output: OwnedRows { data, owners }, writes: Vec::new() },
            failures,
        })
    }

    fn process(_: Moment, _: Groups) -> Result<Outcome, Failure> {
        unsupported()
    }

    fn open_partition(_: Moment) -> Result<bool, Failure> {
        unsupported()
    }

    fn close_partition(_: Moment, _: Option<String>) -> Result<(), Failure> {
        unsupported()
    }
}
