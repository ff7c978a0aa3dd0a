//! Which column a key belongs to.
//!
//! Records in one file nearly always have their keys in one order. So each key remembers the one
//! that last followed it, and checking that guess takes one comparison and no parsing.

use std::collections::HashMap;

use arrow::datatypes::Fields;
use wasmill_model::types;

use super::{
    cursor::{Cursor, Step},
    write_string,
};

/// Keys beyond this many, or longer than this, are looked up each time.
const MAX_REMEMBERED: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum Target {
    Column(usize),
    /// The column's name in another case, which Spark does not match.
    Miscased(usize),
    Unknown,
}

struct Key {
    /// `"name":`, and its first 16 bytes as a number with their mask.
    text: Box<[u8]>,
    head: (u128, u128),
    target: Target,
}

pub(crate) struct Keys {
    known: Vec<Key>,
    by_name: HashMap<String, usize>,
    /// For the start of an object and then for each known key, the key that last came next.
    next: Vec<usize>,
    /// Columns that no key may fill.
    pub(super) reserved: Vec<usize>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { known: Vec::new(), by_name: HashMap::new(), next: vec![0], reserved: Vec::new() }
    }
}

impl Keys {
    /// Reads a key and its colon. `place` is 0 at the start of an object, and is moved on.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        place: &mut usize,
        cursor: &mut Cursor,
        fields: &Fields,
        scratch: &mut String,
    ) -> Step<Target> {
        cursor.peek();
        let guess = self.next[*place];
        if let Some(key) = self.known.get(guess) {
            let found = match cursor.rest().first_chunk() {
                Some(chunk) if key.text.len() <= 16 => u128::from_le_bytes(*chunk) & key.head.1 == key.head.0,
                _ => cursor.rest().starts_with(&key.text),
            };
            if found {
                cursor.at += key.text.len();
                *place = guess + 1;
                return Ok(key.target);
            }
        }
        Ok(self.look_up(place, cursor.key(scratch)?, fields))
    }

    fn look_up(&mut self, place: &mut usize, name: &str, fields: &Fields) -> Target {
        let index = match self.by_name.get(name) {
            Some(index) => *index,
            None => {
                let column = fields.iter().position(|field| types::same_name(field.name(), name));
                let target = match column.filter(|column| !self.reserved.contains(column)) {
                    Some(column) if fields[column].name() == name => Target::Column(column),
                    Some(column) => Target::Miscased(column),
                    None => Target::Unknown,
                };
                if self.known.len() >= fields.len() + MAX_REMEMBERED || name.len() > MAX_REMEMBERED {
                    return target;
                }
                self.remember(name, target)
            }
        };
        self.next[*place] = index;
        *place = index + 1;
        self.known[index].target
    }

    fn remember(&mut self, name: &str, target: Target) -> usize {
        let mut text = Vec::new();
        write_string(name, &mut text);
        text.push(b':');
        let head = text
            .iter()
            .take(16)
            .rev()
            .fold((0, 0), |(head, mask), byte| (head << 8 | u128::from(*byte), mask << 8 | 0xff));
        let index = self.known.len();
        self.known.push(Key { text: text.into(), head, target });
        self.next.push(0);
        self.by_name.insert(name.into(), index);
        index
    }
}
