//! Lends a call's borrowed data to the imports, which can reach only the store's `'static` data.

#![expect(unsafe_code, reason = "wasmtime has no way to put a borrow in a store")]

use std::ptr::NonNull;

use wasmtime::Store;

use crate::{call::Call, host::Host};

/// Empty except within [`lend`].
#[derive(Default)]
pub struct Lent(Option<NonNull<Call<'static>>>);

// SAFETY: the pointer is set only within `lend`, whose callers keep the store on their own thread.
unsafe impl Send for Lent {}

impl Lent {
    /// The closure must work for any lifetime, so it cannot keep or plant a borrow.
    pub fn with<T>(&mut self, action: impl FnOnce(&mut Call<'_>) -> T) -> Option<T> {
        // SAFETY: `lend` holds the call's only borrow for as long as the pointer is set.
        self.0.map(|mut call| action(unsafe { call.as_mut() }))
    }
}

pub fn lend<T>(
    store: &mut Store<Host>,
    call: &mut Call<'_>,
    action: impl FnOnce(&mut Store<Host>) -> T,
) -> T {
    /// Takes the loan back even if `action` panics.
    struct Loan<'a>(&'a mut Store<Host>);

    impl Drop for Loan<'_> {
        fn drop(&mut self) {
            self.0.data_mut().call.0 = None;
        }
    }

    store.data_mut().call.0 = Some(NonNull::from(call).cast());
    action(Loan(store).0)
}
