//! Where text goes: a `String` for a column, or the bytes of a file.

use std::{fmt, io};

pub trait Out {
    fn put(&mut self, text: &str);

    fn put_ascii(&mut self, byte: u8);

    fn put_fmt(&mut self, arguments: fmt::Arguments<'_>);

    fn put_integer(&mut self, value: i64) {
        self.put(itoa::Buffer::new().format(value));
    }

    /// Writes at least `width` digits.
    fn put_padded(&mut self, value: u64, width: usize) {
        if width == 2 && value < 100 {
            self.put_ascii(b'0' + (value / 10) as u8);
            return self.put_ascii(b'0' + (value % 10) as u8);
        }
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(value);
        (digits.len()..width).for_each(|_| self.put_ascii(b'0'));
        self.put(digits);
    }
}

impl Out for String {
    #[inline]
    fn put(&mut self, text: &str) {
        self.push_str(text);
    }

    #[inline]
    fn put_ascii(&mut self, byte: u8) {
        self.push(char::from(byte & 0x7f));
    }

    fn put_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        // Writing to memory cannot fail.
        let _ = fmt::Write::write_fmt(self, arguments);
    }
}

impl Out for Vec<u8> {
    #[inline]
    fn put(&mut self, text: &str) {
        self.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn put_ascii(&mut self, byte: u8) {
        self.push(byte);
    }

    fn put_fmt(&mut self, arguments: fmt::Arguments<'_>) {
        let _ = io::Write::write_fmt(self, arguments);
    }
}
