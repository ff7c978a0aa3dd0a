//! A key's state variables and timers.
//!
//! A value arrives with the call, and is written back when the key is done if it was changed. Lists,
//! maps and timers stay on the host: writes are buffered, and are handed over before each read.

use std::{cell::RefCell, marker::PhantomData, mem};

use crate::{
    Result, Timestamp, Value,
    abi::{self, host},
    column::{Column, Owned, Table},
    runtime::flush,
    schema::{self, Field},
};

const PUT: u8 = 0;
const REMOVE: u8 = 1;
const CLEAR: u8 = 2;

/// How the runtime drives a variable.
pub trait Variable {
    fn new(number: u32) -> Self
    where
        Self: Sized;

    /// With no name and no TTL.
    fn declare() -> abi::StateVariable
    where
        Self: Sized;

    fn begin_call(&mut self, _values: abi::OwnedRows) {}

    fn begin_key(&mut self, item: usize) -> Result<()>;

    fn end_key(&mut self) {}

    fn end_call(&mut self) -> Option<abi::Writes>;
}

fn declaration(kind: abi::StateKind, key: &[Field], value: &[Field]) -> abi::StateVariable {
    abi::StateVariable {
        name: String::new(),
        kind,
        key: schema::ddl(key),
        value: schema::ddl(value),
        ttl_ms: 0,
    }
}

/// One variable's buffered writes, and the key in hand.
struct Writer {
    variable: u32,
    item: usize,
    operations: Vec<u8>,
    rows: Owned,
}

impl Writer {
    fn new(variable: u32, fields: Vec<Field>) -> Self {
        Self { variable, item: 0, operations: Vec::new(), rows: Owned::new(fields) }
    }

    #[inline]
    fn write(&mut self, operation: u8, fill: impl FnOnce(&mut [Column])) {
        self.operations.push(operation);
        fill(self.rows.add_row(self.item));
        if self.rows.is_full() {
            self.flush();
        }
    }

    fn clear(&mut self) {
        self.write(CLEAR, fill_with_nulls);
    }

    fn take(&mut self) -> Option<abi::Writes> {
        let operations = Some(mem::take(&mut self.operations)).filter(|operations| !operations.is_empty())?;
        Some(abi::Writes { variable: self.variable, operations, rows: self.rows.take() })
    }

    fn flush(&mut self) {
        if let Some(writes) = self.take() {
            flush(&mut Owned::default(), vec![writes]);
        }
    }

    fn pages<T>(&mut self, read: fn(&[Column], usize, usize) -> Result<T>, key_columns: usize) -> Pages<T> {
        self.flush();
        let table = Table::new(self.rows.table.columns.iter().map(|column| column.field.clone()).collect());
        let (item, variable) = (self.item as u32, self.variable);
        Pages { item, variable, cursor: Some(Vec::new()), table, row: 0, key_columns, read }
    }
}

fn fill_with_nulls(columns: &mut [Column]) {
    columns.iter_mut().for_each(Column::push_null);
}

/// Reading state can fail only if an upgrade added a field that is not an `Option`.
fn stored<T>(value: Result<T>) -> T {
    value.unwrap_or_else(|error| panic!("stored state does not fit the function: {error}"))
}

/// Goes through a list, a map or timers, holding one page at a time. It may or may not see changes
/// that are made meanwhile.
pub struct Pages<T> {
    item: u32,
    variable: u32,
    cursor: Option<Vec<u8>>,
    table: Table,
    row: usize,
    key_columns: usize,
    read: fn(&[Column], usize, usize) -> Result<T>,
}

impl<T> Iterator for Pages<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        while self.row == self.table.rows {
            let page = host::read(self.item, self.variable, &self.cursor.take()?);
            self.table.load(page.rows);
            (self.row, self.cursor) = (0, Some(page.next).filter(|next| !next.is_empty()));
        }
        self.row += 1;
        Some(stored((self.read)(&self.table.columns, self.key_columns, self.row - 1)))
    }
}

/// At most one value for each key. A type that is not a struct is stored as the column `value`.
pub struct ValueState<T> {
    value: Option<T>,
    changed: bool,
    writer: Writer,
    /// The call's values, the key of each, and the first that has not been passed.
    fetched: Table,
    owners: Vec<u8>,
    next: usize,
}

impl<T> ValueState<T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    pub fn set(&mut self, value: T) {
        (self.value, self.changed) = (Some(value), true);
    }

    /// The value to change in place, starting from the default. It counts as a write.
    pub fn or_default(&mut self) -> &mut T
    where
        T: Default,
    {
        self.changed = true;
        self.value.get_or_insert_default()
    }

    /// Clears the value and returns it.
    pub fn take(&mut self) -> Option<T> {
        self.changed = true;
        self.value.take()
    }

    pub fn clear(&mut self) {
        self.take();
    }
}

impl<T: for<'a> Value<'a>> Variable for ValueState<T> {
    fn new(number: u32) -> Self {
        let (writer, fetched) = (Writer::new(number, T::fields("value")), Table::new(T::fields("value")));
        Self { value: None, changed: false, writer, fetched, owners: Vec::new(), next: 0 }
    }

    fn declare() -> abi::StateVariable {
        declaration(abi::StateKind::Value, &[], &T::fields("value"))
    }

    fn begin_call(&mut self, values: abi::OwnedRows) {
        self.fetched.load(values.data);
        (self.owners, self.next) = (values.owners, 0);
    }

    fn begin_key(&mut self, item: usize) -> Result<()> {
        (self.value, self.changed, self.writer.item) = (None, false, item);
        if self.owners.as_chunks().0.get(self.next) == Some(&(item as u32).to_le_bytes()) {
            self.next += 1;
            self.value = Some(self.fetched.row(self.next - 1)?);
        }
        Ok(())
    }

    fn end_key(&mut self) {
        match &self.value {
            _ if !self.changed => {}
            Some(value) => self.writer.write(PUT, |columns| value.write_row(columns)),
            None => self.writer.clear(),
        }
    }

    fn end_call(&mut self) -> Option<abi::Writes> {
        self.writer.take()
    }
}

/// A list for each key, of any length. Appending does not read it.
pub struct ListState<T> {
    writer: RefCell<Writer>,
    element: PhantomData<T>,
}

impl<T: for<'a> Value<'a>> ListState<T> {
    pub fn push(&mut self, element: T) {
        self.writer.get_mut().write(PUT, |columns| element.write_row(columns));
    }

    /// Oldest first.
    pub fn iter(&self) -> Pages<T> {
        self.writer.borrow_mut().pages(|columns, _, row| T::read_row(columns, row), 0)
    }

    /// Replaces the list. The elements must not be read lazily from this list.
    pub fn set(&mut self, elements: Vec<T>) {
        self.clear();
        self.extend(elements);
    }

    pub fn clear(&mut self) {
        self.writer.get_mut().clear();
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl<T: for<'a> Value<'a>> Extend<T> for ListState<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, elements: I) {
        elements.into_iter().for_each(|element| self.push(element));
    }
}

impl<T: for<'a> Value<'a>> Variable for ListState<T> {
    fn new(number: u32) -> Self {
        Self { writer: Writer::new(number, T::fields("value")).into(), element: PhantomData }
    }

    fn declare() -> abi::StateVariable {
        declaration(abi::StateKind::List, &[], &T::fields("value"))
    }

    fn begin_key(&mut self, item: usize) -> Result<()> {
        self.writer.get_mut().item = item;
        Ok(())
    }

    fn end_call(&mut self) -> Option<abi::Writes> {
        self.writer.get_mut().take()
    }
}

/// A map for each key, of any size. Types that are not structs are stored as the columns `key` and
/// `value`. With `()` as `V`, it is a set.
pub struct MapState<K, V> {
    writer: RefCell<Writer>,
    key_columns: usize,
    /// A lookup's key and its result.
    scratch: RefCell<(Table, Table)>,
    entry: PhantomData<(K, V)>,
}

impl<K: for<'a> Value<'a>, V: for<'a> Value<'a>> MapState<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        let (mut writer, (asked, found)) = (self.writer.borrow_mut(), &mut *self.scratch.borrow_mut());
        writer.flush();
        key.write_row(&mut asked.columns);
        asked.rows = 1;
        found.load(host::lookup(writer.item as u32, writer.variable, &asked.take())?);
        Some(stored(found.row(0)))
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.write(PUT, &key, |columns| value.write_row(columns));
    }

    pub fn remove(&mut self, key: &K) {
        self.write(REMOVE, key, fill_with_nulls);
    }

    /// In no particular order.
    pub fn iter(&self) -> Pages<(K, V)> {
        let entry = |columns: &[Column], split: usize, row| {
            Ok((K::read_row(&columns[..split], row)?, V::read_row(&columns[split..], row)?))
        };
        self.writer.borrow_mut().pages(entry, self.key_columns)
    }

    pub fn clear(&mut self) {
        self.writer.get_mut().clear();
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    fn write(&mut self, operation: u8, key: &K, fill_value: impl FnOnce(&mut [Column])) {
        self.writer.get_mut().write(operation, |columns| {
            let (key_columns, value_columns) = columns.split_at_mut(self.key_columns);
            key.write_row(key_columns);
            fill_value(value_columns);
        });
    }
}

impl<K: for<'a> Value<'a>, V: for<'a> Value<'a>> Variable for MapState<K, V> {
    fn new(number: u32) -> Self {
        let (key, value) = (K::fields("key"), V::fields("value"));
        Self {
            writer: Writer::new(number, [&*key, &*value].concat()).into(),
            key_columns: key.len(),
            scratch: (Table::new(key), Table::new(value)).into(),
            entry: PhantomData,
        }
    }

    fn declare() -> abi::StateVariable {
        declaration(abi::StateKind::Map, &K::fields("key"), &V::fields("value"))
    }

    fn begin_key(&mut self, item: usize) -> Result<()> {
        self.writer.get_mut().item = item;
        Ok(())
    }

    fn end_call(&mut self) -> Option<abi::Writes> {
        self.writer.get_mut().take()
    }
}

/// A key's timers, on the clock that the step's `timeMode` names. Times are rounded down to
/// milliseconds, and a key has at most one timer for each.
pub struct Timers(pub(crate) MapState<i64, ()>);

impl Timers {
    /// One in the past fires at the next pass.
    pub fn register(&mut self, time: Timestamp) {
        self.0.insert(time.millis(), ());
    }

    pub fn delete(&mut self, time: Timestamp) {
        self.0.remove(&time.millis());
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Earliest first.
    pub fn iter(&self) -> impl Iterator<Item = Timestamp> + use<> {
        self.0.iter().map(|(millis, ())| Timestamp::from_millis(millis))
    }
}
