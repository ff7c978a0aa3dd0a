//! The component's exports.

use std::cell::RefCell;

use super::{BATCH, Call, FUNCTIONS, Function, Handler, Signature};
use crate::{Error, Result, Timestamp, abi, column::Table, json, schema};

struct Exports;

#[cfg(target_family = "wasm")]
abi::export!(Exports);

thread_local! {
    static CONFIGURED: RefCell<Option<(Box<dyn Handler>, Call)>> = RefCell::default();
}

fn configured<T>(action: impl FnOnce(&mut dyn Handler, &mut Call) -> Result<T>) -> Result<T, abi::Failure> {
    let result = CONFIGURED.with_borrow_mut(|configured| {
        let (handler, call) = configured.as_mut().ok_or("no function has been configured")?;
        action(&mut **handler, call)
    });
    result.map_err(Error::into_failure)
}

fn enter(moment: abi::Moment) {
    BATCH.with_borrow_mut(|batch| {
        batch.id = moment.batch_id;
        batch.time = Timestamp::from_millis(moment.time_ms);
        batch.watermark = moment.watermark_ms.map(Timestamp::from_millis);
    });
}

fn describe(signature: &Signature) -> abi::Signature {
    abi::Signature {
        kind: signature.kind,
        input: schema::ddl(&signature.input),
        output: schema::ddl(&signature.output),
        state: signature.state.clone(),
        initial: signature.initial.as_deref().map(schema::ddl),
    }
}

fn table(ddl: &str) -> Result<Table> {
    Ok(Table::new(schema::parse(ddl).ok_or_else(|| format!("this SDK cannot read the columns ({ddl})"))?))
}

impl abi::Guest for Exports {
    fn describe() -> Vec<abi::FunctionInfo> {
        let info = |function: &Function| abi::FunctionInfo {
            name: function.name.into(),
            doc: function.doc.into(),
            params: (function.params)(),
            signature: describe(&(function.signature)()),
            extras: Vec::new(),
        };
        let mut functions: Vec<_> =
            FUNCTIONS.with_borrow(|functions| functions.iter().copied().map(info).collect());
        functions.sort_by(|a, b| a.name.cmp(&b.name));
        functions
    }

    fn configure(name: String, params: String) -> Result<abi::Signature, String> {
        // Without WASI there is no standard error, and a panic's message would be lost.
        if cfg!(target_os = "unknown") {
            std::panic::set_hook(Box::new(|panic| crate::log::error(panic)));
        }
        let function = FUNCTIONS.with_borrow(|functions| functions.iter().copied().find(|f| f.name == name));
        let function = function.ok_or_else(|| format!("there is no function `{name}`"))?;
        let params = json::from_str(&params).map_err(|error| error.to_string())?;
        let mut signature = (function.signature)();
        let handler = (function.configure)(&params, &mut signature).map_err(|error| error.to_string())?;
        let described = describe(&signature);
        CONFIGURED.set(Some((handler, Call::new(signature))));
        Ok(described)
    }

    fn start(context: abi::Context) -> Result<(), abi::Failure> {
        BATCH.with_borrow_mut(|batch| {
            (batch.query_id, batch.partition) = (context.query_id.leak(), context.partition);
        });
        configured(|_, call| {
            (call.input, call.keys) = (table(&context.input)?, table(&context.key)?);
            Ok(())
        })
    }

    fn transform(moment: abi::Moment, rows: abi::Table) -> Result<abi::Outcome, abi::Failure> {
        enter(moment);
        configured(|handler, call| {
            call.begin(rows.rows);
            call.input.load(rows);
            handler.transform(call)?;
            Ok(call.end(Vec::new()))
        })
    }

    fn process(moment: abi::Moment, groups: abi::Groups) -> Result<abi::Outcome, abi::Failure> {
        enter(moment);
        configured(|handler, call| {
            call.begin(groups.keys.rows);
            let writes = handler.process(call, groups)?;
            Ok(call.end(writes))
        })
    }

    fn open_partition(moment: abi::Moment) -> Result<bool, abi::Failure> {
        enter(moment);
        configured(|handler, _| handler.open())
    }

    fn close_partition(moment: abi::Moment, error: Option<String>) -> Result<(), abi::Failure> {
        enter(moment);
        configured(|handler, _| handler.close(error.as_deref()))
    }
}
