//! Compiling components, and asking them about their functions.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{Arc, Weak},
};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmill_model::{Error, Result, function::Signature, query::Params, refuse, suggest, types};
use wasmtime::{
    Config, Engine,
    component::{Component, HasSelf, Linker},
};

use crate::{
    Context, FunctionInfo, Limits, Runner, abi,
    cache::Cache,
    console::{Console, printable},
    describe,
    host::Host,
    http::Http,
    identify,
    instance::Instance,
    params,
    ticker::Ticker,
    wasi,
};

const STACK_FRAMES: Option<NonZeroUsize> = NonZeroUsize::new(40);
const CACHED_SIGNATURES: usize = 256;

/// One for a process. Its calls block, so keep them off an async runtime's own threads.
pub struct Sandbox {
    pub(crate) limits: Limits,
    pub(crate) engine: Engine,
    pub(crate) http: Http,
    pub(crate) ticker: Ticker,
    linker: Linker<Host>,
    cache: Option<Cache>,
    cache_folder: Option<PathBuf>,
    /// By hash. A slot is locked while it compiles, so that equal bytes compile once.
    modules: Mutex<HashMap<String, Arc<Mutex<Weak<Module>>>>>,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. Whoever can write there can run code as this process.
    pub fn new(limits: Limits, cache: Option<PathBuf>) -> Result<Arc<Self>> {
        let mut config = Config::new();
        config.epoch_interruption(true).relaxed_simd_deterministic(true);
        config.wasm_backtrace_max_frames(STACK_FRAMES);
        let engine = Engine::new(&config).map_err(Error::bug)?;
        let mut linker = Linker::new(&engine);
        wasi::add_to_linker(&mut linker).map_err(Error::bug)?;
        abi::Guest::add_to_linker::<Host, HasSelf<Host>>(&mut linker, |host| host).map_err(Error::bug)?;
        Ok(Arc::new(Self {
            http: Http::new(&limits)?,
            ticker: Ticker::start(engine.clone())?,
            cache: cache.clone().and_then(|folder| Cache::open(folder, &engine)),
            cache_folder: cache,
            modules: Mutex::default(),
            limits,
            engine,
            linker,
        }))
    }

    /// One with these limits and the same cache, which is this one if they are its own.
    pub fn with_limits(self: &Arc<Self>, limits: Limits) -> Result<Arc<Self>> {
        if limits == self.limits { Ok(self.clone()) } else { Self::new(limits, self.cache_folder.clone()) }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// Checks and compiles a component, which can take seconds, and reads its list of functions.
    pub fn load(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Module>> {
        identify::check(bytes, self.limits.component_bytes)?;
        let sha256 = hex::encode(Sha256::digest(bytes));
        let slot = {
            let mut modules = self.modules.lock();
            modules.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
            modules.entry(sha256.clone()).or_default().clone()
        };
        let mut slot = slot.lock();
        if let Some(module) = slot.upgrade() {
            return Ok(module);
        }
        let linked = self.link(&self.compile(bytes, &sha256)?)?;
        let mut module = Module {
            sandbox: self.clone(),
            linked,
            component: bytes.into(),
            sha256,
            functions: Vec::new(),
            signatures: Mutex::default(),
        };
        module.functions = describe::functions(module.ask(|exports, store| exports.call_describe(store))?)?;
        let module = Arc::new(module);
        *slot = Arc::downgrade(&module);
        Ok(module)
    }

    fn compile(&self, bytes: &[u8], sha256: &str) -> Result<Component> {
        if let Some(component) = self.cache.as_ref().and_then(|cache| cache.get(&self.engine, sha256)) {
            return Ok(component);
        }
        let component = Component::from_binary(&self.engine, bytes)
            .map_err(|error| Error::invalid(format!("the component does not compile: {error:#}")))?;
        if let Some(cache) = &self.cache {
            cache.put(sha256, &component);
        }
        Ok(component)
    }

    fn link(&self, component: &Component) -> Result<abi::GuestPre<Host>> {
        self.linker.instantiate_pre(component).and_then(abi::GuestPre::new).map_err(|error| {
            Error::invalid(format!(
                "the component does not fit the sandbox: {error:#}; it may import only \
                 `wasmill:abi/host@1.0.0` and WASI 0.2 without `wasi:http`"
            ))
        })
    }
}

pub struct Module {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) linked: abi::GuestPre<Host>,
    component: Box<[u8]>,
    sha256: String,
    functions: Vec<FunctionInfo>,
    /// By the function's name and params.
    signatures: Mutex<HashMap<(String, String), Signature>>,
}

impl Module {
    /// The bytes that it was loaded from, for workers.
    pub fn component(&self) -> &[u8] {
        &self.component
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    pub fn functions(&self) -> &[FunctionInfo] {
        &self.functions
    }

    /// A function's schemas for these params, which it may refuse. The name ignores case.
    pub fn signature(&self, name: &str, params: &Params) -> Result<Signature> {
        self.configure(name, params).map(|(signature, _)| signature)
    }

    /// Prepares to run a function over batches of the schema `input`. No instance is made yet.
    pub fn runner(
        self: &Arc<Self>,
        name: &str,
        params: &Params,
        input: SchemaRef,
        context: Context,
    ) -> Result<Runner> {
        let (signature, params) = self.configure(name, params)?;
        Runner::new(self.clone(), signature, params, input, context)
    }

    /// The signature, and the params as the guest gets them.
    fn configure(&self, name: &str, params: &Params) -> Result<(Signature, String)> {
        let Some(function) = self.functions.iter().find(|f| types::same_name(&f.name, name)) else {
            let hint = suggest::hint(name, self.functions.iter().map(|f| &*f.name));
            refuse!("the module has no function `{name}`; {hint}");
        };
        let key = (function.name.clone(), params::to_json(function, params)?);
        if let Some(signature) = self.signatures.lock().get(&key) {
            return Ok((signature.clone(), key.1));
        }
        let signature = self
            .ask(|exports, store| exports.call_configure(store, &key.0, &key.1))?
            .map_err(|message| Error::invalid(printable(&message)))
            .and_then(|declared| describe::signature(&key.0, &declared))
            .map_err(|error| error.context(format!("function `{name}`")))?;
        let mut signatures = self.signatures.lock();
        if signatures.len() >= CACHED_SIGNATURES {
            signatures.clear();
        }
        signatures.insert(key.clone(), signature.clone());
        Ok((signature, key.1))
    }

    /// Calls an export of a throw-away instance.
    fn ask<T>(
        &self,
        export: impl FnOnce(&abi::Exports, &mut wasmtime::Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let context = Context::detached("");
        let console = Console::new(context.log, 0);
        Instance::new(self, context.signal, console, 0)
            .and_then(|mut instance| instance.call(0, export))
            .map_err(|fault| Error::invalid(format!("the module failed as it was loaded: {fault}")))
    }
}
