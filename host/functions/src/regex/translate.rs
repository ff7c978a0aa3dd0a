//! Rewrites a Java pattern for `fancy_regex`.
//!
//! The two mostly look alike and differ in meaning: Java's classes are ASCII, its `.` and `$` know five
//! line ends, and it lets any punctuation be escaped. So the flags are followed here, and all that
//! depends on them is spelt out.

use std::{fmt::Write, str::Chars};

pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END: &str = r"\n\r\x{85}\x{2028}\x{2029}";

const NAMED_CLASSES: &[(&str, &str)] = &[
    ("Lower", "a-z"),
    ("Upper", "A-Z"),
    ("ASCII", r"\x00-\x7F"),
    ("Alpha", "a-zA-Z"),
    ("Digit", "0-9"),
    ("Alnum", "a-zA-Z0-9"),
    ("Punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E"),
    ("Graph", r"\x21-\x7E"),
    ("Print", r"\x20-\x7E"),
    ("Blank", r"\x20\t"),
    ("Cntrl", r"\x00-\x1F\x7F"),
    ("XDigit", "0-9a-fA-F"),
    ("Space", r"\x20\x09-\x0D"),
    ("IsDigit", r"\p{Nd}"),
    ("IsPunctuation", r"\p{P}"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaLetter", r"\p{L}"),
    ("javaDigit", r"\p{Nd}"),
    ("javaLetterOrDigit", r"\p{L}\p{Nd}"),
];

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    dot_all: bool,
    multiline: bool,
    unix_lines: bool,
    comments: bool,
}

struct Translator<'a> {
    rest: Chars<'a>,
    out: String,
    flags: Flags,
    /// The flags to go back to at the end of each open group.
    outer_flags: Vec<Flags>,
    class_depth: usize,
    /// Where in `out` the outermost open class begins.
    class_start: usize,
    final_line_end: bool,
}

/// With `final_line_end`, the result is also right for text that ends with a line end.
pub(super) fn translate(java: &str, final_line_end: bool) -> Result<String, String> {
    let (rest, out, flags) = (java.chars(), String::new(), Flags::default());
    let mut translator = Translator {
        rest,
        out,
        flags,
        outer_flags: Vec::new(),
        class_depth: 0,
        class_start: 0,
        final_line_end,
    };
    while let Some(next) = translator.rest.next() {
        translator.step(next)?;
    }
    Ok(translator.out)
}

impl<'a> Translator<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.as_str().strip_prefix(prefix).map(|rest| self.rest = rest.chars()).is_some()
    }

    /// The text up to `end` or the end of the pattern.
    fn until(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.as_str().split_once(end).unwrap_or((self.rest.as_str(), ""));
        self.rest = rest.chars();
        taken
    }

    fn line_end(&self) -> &'static str {
        if self.flags.unix_lines { r"\n" } else { LINE_END }
    }

    fn step(&mut self, next: char) -> Result<(), String> {
        let line_end = self.line_end();
        match (next, self.class_depth > 0) {
            (' ' | '\t'..='\r', _) if self.flags.comments => {}
            ('#', _) if self.flags.comments => drop(self.until("\n")),
            ('\\', _) => return self.escape(),
            ('[', _) => {
                if self.class_depth == 0 {
                    self.class_start = self.out.len();
                }
                self.class_depth += 1;
                let opening = if self.eat("^") { "[^" } else { "[" };
                self.out += opening;
                if self.eat("]") {
                    self.literal(']');
                }
            }
            (']', true) => self.close_class(),
            ('&', true) if self.eat("&") => self.out += "&&",
            ('-', true) if !self.out.ends_with('-') => self.out.push('-'),
            // `[:alpha:]` is only a list of characters in Java.
            (':', true) if self.out.ends_with('[') || self.out.ends_with("[^") => self.out += "::",
            (_, true) => self.literal(next),
            ('(', _) => return self.open_group(),
            (')', _) => {
                self.flags = self.outer_flags.pop().ok_or("a `)` closes nothing")?;
                self.out.push(')');
            }
            ('.', _) if self.flags.dot_all => self.out += "(?s:.)",
            ('.', _) => self.out += &format!("[^{line_end}]"),
            ('^', _) if self.flags.multiline => {
                self.out += &format!(r"(?:(?<![^{line_end}])(?!(?<=\r)\n)(?!\z))");
            }
            ('$', _) if self.flags.multiline => self.out += &format!(r"(?:(?![^{line_end}])(?!(?<=\r)\n))"),
            ('$', _) => self.end_of_text(),
            ('{', _) => match self.until("}") {
                bounds if bounds.starts_with(|c: char| c.is_ascii_digit()) => {
                    self.out += &format!("{{{bounds}}}")
                }
                _ => return Err(r"a `{` starts no repetition; write `\{` to match one".into()),
            },
            ('^' | '|' | '*' | '+' | '?', _) => self.out.push(next),
            _ => self.literal(next),
        }
        Ok(())
    }

    fn ignores_only_ascii_case(&self) -> bool {
        self.flags.ignore_case && !self.flags.unicode_case
    }

    fn close_class(&mut self) {
        self.class_depth -= 1;
        self.out.push(']');
        if self.class_depth == 0 && self.ignores_only_ascii_case() && !self.out[self.class_start..].is_ascii()
        {
            let class = self.out.split_off(self.class_start);
            self.out += &format!(r"(?:[{class}&&[\x00-\x7F]]|(?-i:[{class}&&[^\x00-\x7F]]))");
        }
    }

    fn end_of_text(&mut self) {
        match self.final_line_end {
            true => self.out += &format!(r"(?:(?=(?:\r\n|[{}])?\z)(?!(?<=\r)\n))", self.line_end()),
            false => self.out += r"\z",
        }
    }

    fn literal(&mut self, c: char) {
        let keeps_case = !c.is_ascii() && self.ignores_only_ascii_case() && self.class_depth == 0;
        let _ = match c {
            _ if keeps_case => write!(self.out, "(?-i:{c})"),
            _ if c.is_ascii_alphabetic() || !c.is_ascii() => write!(self.out, "{c}"),
            _ => write!(self.out, r"\x{{{:x}}}", u32::from(c)),
        };
    }

    fn open_group(&mut self) -> Result<(), String> {
        self.outer_flags.push(self.flags);
        if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            self.out.extend(["(", kind]);
        } else if self.eat("?<") {
            let name = self.until(">");
            self.out.extend(["(?<", name, ">"]);
        } else if self.eat("?") {
            return self.set_flags();
        } else {
            self.out.push('(');
        }
        Ok(())
    }

    fn set_flags(&mut self) -> Result<(), String> {
        let mut on = true;
        loop {
            match self.rest.next() {
                Some('-') => on = false,
                Some('i') => self.flags.ignore_case = on,
                Some('u') => self.flags.unicode_case = on,
                Some('U') => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                Some('s') => self.flags.dot_all = on,
                Some('m') => self.flags.multiline = on,
                Some('d') => self.flags.unix_lines = on,
                Some('x') => self.flags.comments = on,
                Some(end @ (')' | ':')) => {
                    if end == ')' {
                        self.outer_flags.pop();
                    }
                    self.out += if self.flags.ignore_case { "(?i" } else { "(?-i" };
                    self.out.push(end);
                    return Ok(());
                }
                _ => return Err("a `(?` starts no group that Java has".into()),
            }
        }
    }

    fn class(&mut self, members: &str, negated: bool) {
        self.out.extend([if negated { "[^" } else { "[" }, members, "]"]);
    }

    /// Reads up to `most` digits.
    fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let text = self.rest.as_str();
        let (digits, rest) = text.split_at(text.chars().take(most).take_while(|c| c.is_digit(radix)).count());
        self.rest = rest.chars();
        u32::from_str_radix(digits, radix).ok()
    }

    fn escape(&mut self) -> Result<(), String> {
        let letter = self.rest.next().ok_or(r"it ends with `\`")?;
        let negated = letter.is_ascii_uppercase();
        match letter {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.unicode_classes => {
                self.out.extend(['\\', letter])
            }
            'd' | 'D' => self.class("0-9", negated),
            'w' | 'W' => self.class("a-zA-Z0-9_", negated),
            's' | 'S' => self.class(r"\x20\x09-\x0D", negated),
            'h' | 'H' => self.class(r"\t\x{180e}\p{Zs}", negated),
            'v' | 'V' => self.class(&format!(r"\x0B\x0C{LINE_END}"), negated),
            'p' | 'P' => return self.property(negated),
            'R' => self.out += &format!(r"(?:\r\n|[\x0B\x0C{LINE_END}])"),
            'Q' => self.until(r"\E").chars().for_each(|c| self.literal(c)),
            'Z' => self.end_of_text(),
            'A' | 'z' | 'b' | 'B' | 'G' | '1'..='9' => self.out.extend(['\\', letter]),
            'k' if self.eat("<") => {
                let name = self.until(">");
                self.out.extend([r"\k<", name, ">"]);
            }
            _ => {
                let code = self.code(letter).and_then(char::from_u32);
                self.literal(code.ok_or_else(|| format!(r"`\{letter}` is malformed or not supported"))?);
            }
        }
        Ok(())
    }

    /// The one character that an escape stands for.
    fn code(&mut self, letter: char) -> Option<u32> {
        match letter {
            '0' => self.number(8, if self.rest.as_str() < "4" { 3 } else { 2 }),
            'x' if self.eat("{") => u32::from_str_radix(self.until("}"), 16).ok(),
            'x' => self.number(16, 2),
            'u' => match self.number(16, 4)? {
                high @ 0xd800..0xdc00 if self.eat(r"\u") => {
                    char::decode_utf16([high as u16, self.number(16, 4)? as u16]).next()?.ok().map(u32::from)
                }
                code => Some(code),
            },
            'c' => self.rest.next().map(|c| u32::from(c) ^ 64),
            _ if letter.is_ascii_alphanumeric() => "atnfre".find(letter).map(|i| [7, 9, 10, 12, 13, 27][i]),
            _ => Some(letter.into()),
        }
    }

    fn property(&mut self, negated: bool) -> Result<(), String> {
        let name = if self.eat("{") { self.until("}").into() } else { String::from_iter(self.rest.next()) };
        match NAMED_CLASSES.iter().find(|(known, _)| *known == name) {
            Some(_) if self.flags.unicode_classes => {
                return Err(format!(r"`\p{{{name}}}` is not supported with (?U)"));
            }
            Some((_, members)) => self.class(members, negated),
            None => self.class(&format!(r"\p{{{}}}", name.strip_prefix("Is").unwrap_or(&name)), negated),
        }
        Ok(())
    }
}
