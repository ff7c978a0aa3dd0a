//! Where the asynchronous client libraries run. The engine itself is made of plain threads.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// One for the process, started on first use, so that a query on local files never pays for it.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // The libraries bring two providers between them, and rustls will not choose.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Builder::new_multi_thread()
            .thread_name("wasmill-io")
            .thread_stack_size(16 << 20)
            .enable_all()
            .build()
            .expect("threads for network clients")
    });
    &RUNTIME
}

/// Waits for a future, from a plain thread or from inside a multi-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| runtime().block_on(future))
}
