//! Spark's lexical rules, applied to sqlparser's tokens before they are parsed.

use std::any::TypeId;

use sqlparser::{
    dialect::{Dialect, GenericDialect},
    keywords::Keyword,
    tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Word},
};
use wasmill_model::{Result, refuse};

use super::{error_at, literal};

const MAX_TOKENS: usize = 200_000;
/// Joins the parts of a nested name in `* EXCEPT (a.b)`, where sqlparser takes a single word.
pub const PATH_SEPARATOR: char = '\0';

/// Every other word is a plain name, so that a column can be called `top` or `date`, and other
/// databases' clauses are syntax errors.
const KEYWORDS: &str = "SELECT FROM WHERE HAVING BY AS ON USING JOIN INNER CROSS OUTER NATURAL SEMI ANTI \
    LATERAL UNION EXCEPT INTERSECT MINUS DISTINCT WITH RECURSIVE AND OR NOT IS IN BETWEEN LIKE ILIKE RLIKE \
    CASE WHEN THEN ELSE END NULL TRUE FALSE ASC DESC NULLS QUALIFY COLLATE";

/// Words that are keywords only after one of the second list, or before one of the third.
const KEYWORDS_IN_CONTEXT: &[(&str, &str, &str)] = &[
    ("ORDER SORT CLUSTER DISTRIBUTE", "", "BY"),
    ("GROUP", "WITHIN", "BY"),
    ("WITHIN", "", "GROUP"),
    ("LEFT RIGHT FULL", "", "JOIN OUTER SEMI ANTI"),
    ("ALL", "SELECT UNION EXCEPT INTERSECT MINUS BY LIMIT", ""),
    ("VIEW", "LATERAL", ""),
    ("FIRST LAST", "NULLS", ""),
    ("IGNORE RESPECT", "", "NULLS"),
    ("GROUPING", "", "SETS"),
    ("SETS", "GROUPING", ""),
    ("ROLLUP CUBE", "WITH", "("),
    ("UNKNOWN", "IS NOT", ""),
    ("FILTER", ")", ""),
    ("VALUES", "", "("),
];

/// The tokens of `WATERMARK column DELAY OF delay`, taken out of the query.
pub struct Clause {
    pub alias: Location,
    pub column: Vec<TokenWithSpan>,
    pub delay: Vec<TokenWithSpan>,
}

#[derive(Debug)]
struct Lexer;

impl Dialect for Lexer {
    /// sqlparser reads raw strings for this dialect, and has no switch for them.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }
}

/// Whether the token is one of these unquoted words or brackets.
pub fn is_any(token: &Token, words: &str) -> bool {
    let text = match token {
        Token::Word(Word { value, quote_style: None, .. }) => value,
        Token::LParen => "(",
        Token::RParen => ")",
        _ => return false,
    };
    words.split_whitespace().any(|word| word.eq_ignore_ascii_case(text))
}

pub fn read(sql: &str, stream_is_a_name: bool) -> Result<(Vec<TokenWithSpan>, Vec<Clause>)> {
    let mut tokens = Tokenizer::new(&Lexer, sql)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|error| error_at(error.location, format!("syntax error: {}", error.message)))?;
    // Hints are comments too.
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        refuse!(
            "the SQL has {} words and the limit is {MAX_TOKENS}; put long lists in a table",
            tokens.len()
        );
    }
    let mut tokens = Tokens(join_literals(tokens)?);
    tokens.demote_keywords();
    tokens.rewrite(stream_is_a_name)
}

/// Decodes strings, joins neighbouring ones, and gives each number its suffix.
fn join_literals(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut joined: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens {
        let token = match token {
            Token::SingleQuotedString(text) => Token::SingleQuotedString(literal::unescape(&text, '\'')),
            Token::DoubleQuotedString(text) => Token::SingleQuotedString(literal::unescape(&text, '"')),
            Token::SingleQuotedRawStringLiteral(text) | Token::DoubleQuotedRawStringLiteral(text) => {
                Token::SingleQuotedString(text)
            }
            Token::HexStringLiteral(digits)
                if span.end.column - span.start.column == digits.len() as u64 + 2 =>
            {
                return Err(error_at(
                    span.start,
                    format!("`0x{digits}` is not SQL; write X'{digits}' for bytes"),
                ));
            }
            Token::Number(digits, true) => Token::Number(digits + "L", false),
            Token::Word(word) if word.quote_style.is_some() => name(word.value.replace("``", "`")),
            other => other,
        };
        let Some(last) = joined.last_mut() else {
            joined.push(TokenWithSpan { token, span });
            continue;
        };
        let touching = last.span.end == span.start;
        match (&mut last.token, token) {
            (Token::SingleQuotedString(text), Token::SingleQuotedString(more)) => *text += &more,
            (Token::Number(digits, _), Token::Word(word)) if touching && word.quote_style.is_none() => {
                let is_suffix = is_any(&Token::Word(word.clone()), "L S Y D F BD");
                *digits += &word.value;
                // Spark lets a name start with digits.
                if !is_suffix && !digits.contains('.') {
                    last.token = name(std::mem::take(digits));
                }
            }
            (_, token) => {
                joined.push(TokenWithSpan { token, span });
                continue;
            }
        }
        last.span.end = span.end;
    }
    Ok(joined)
}

fn name(value: String) -> Token {
    Token::Word(Word { value, quote_style: Some('`'), keyword: Keyword::NoKeyword })
}

fn operator(text: &str) -> Token {
    Token::CustomBinaryOperator(text.into())
}

struct Tokens(Vec<TokenWithSpan>);

impl Tokens {
    fn at(&self, index: usize) -> &Token {
        self.0.get(index).map_or(&Token::EOF, |token| &token.token)
    }

    fn before(&self, index: usize) -> &Token {
        self.at(index.wrapping_sub(1))
    }

    /// Whether these words follow one another from `index` on.
    fn reads(&self, index: usize, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(offset, word)| is_any(self.at(index + offset), word))
    }

    fn is_name(&self, index: usize) -> bool {
        matches!(self.at(index), Token::Word(word) if word.keyword == Keyword::NoKeyword)
    }

    /// Whether an operand ends just before `index`. The keywords before it must be settled.
    fn follows_operand(&self, index: usize) -> bool {
        let before = self.before(index);
        self.is_name(index.wrapping_sub(1))
            || is_any(before, ") END NULL TRUE FALSE ASC DESC FIRST LAST ALL ROLLUP CUBE UNKNOWN")
            || matches!(before, Token::Number(..) | Token::SingleQuotedString(_) | Token::RBracket)
    }

    fn starts_operand(&self, index: usize) -> bool {
        !matches!(self.at(index), Token::Comma | Token::RParen | Token::EOF | Token::SemiColon)
            && !is_any(self.at(index), "FROM WHERE ON JOIN")
    }

    fn is_keyword(&self, index: usize) -> bool {
        let (before, word, after) = (self.before(index), self.at(index), self.at(index + 1));
        if *before == Token::Period || *after == Token::Period {
            return false;
        }
        if is_any(word, "LIMIT OFFSET REGEXP ESCAPE DIV") {
            return (self.follows_operand(index) || is_any(before, "NOT")) && self.starts_operand(index + 1);
        }
        if is_any(word, "ALL") && *before == Token::LParen {
            return matches!(after, Token::Word(_)) && !is_any(after, KEYWORDS);
        }
        if is_any(word, "WINDOW") {
            return self.follows_operand(index) && self.reads(index + 2, "AS (");
        }
        is_any(word, KEYWORDS)
            || KEYWORDS_IN_CONTEXT.iter().any(|(words, follows, precedes)| {
                is_any(word, words) && (is_any(before, follows) || is_any(after, precedes))
            })
    }

    fn demote_keywords(&mut self) {
        for index in 0..self.0.len() {
            if matches!(self.at(index), Token::Word(word) if word.keyword != Keyword::NoKeyword)
                && !self.is_keyword(index)
                && let Token::Word(word) = &mut self.0[index].token
            {
                word.keyword = Keyword::NoKeyword;
            }
        }
    }

    /// The index after the bracket that closes the one at `open`.
    fn past_brackets(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |token: &TokenWithSpan| {
            depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth <= 0
        };
        self.0.iter().skip(open).position(closes).map_or(self.0.len(), |length| open + length + 1)
    }

    /// The index after the type that starts at `start`.
    fn past_type(&self, start: usize) -> usize {
        let mut end = start + 1;
        if is_any(self.at(start), "INTERVAL") {
            while is_any(self.at(end), "YEAR MONTH DAY HOUR MINUTE SECOND TO") {
                end += 1;
            }
        } else if *self.at(end) == Token::LParen {
            end = self.past_brackets(end);
        } else if is_any(self.at(start), "ARRAY MAP STRUCT") {
            let mut depth = 0;
            while end < self.0.len() && (depth > 0 || end == start + 1) {
                depth += match self.at(end) {
                    Token::Lt => 1,
                    Token::Gt => -1,
                    Token::ShiftRight => -2,
                    _ => 0,
                };
                end += 1;
            }
        }
        end.min(self.0.len())
    }

    /// The index after the interval literal that starts at `start`.
    fn past_interval(&self, start: usize) -> usize {
        let is_part = |token: &Token| match token {
            Token::Word(word) => literal::is_unit(&word.value) || is_any(token, "INTERVAL TO"),
            other => matches!(other, Token::Number(..) | Token::SingleQuotedString(_) | Token::Minus),
        };
        (start..).find(|index| !is_part(self.at(*index))).unwrap_or(start)
    }

    /// Respells what sqlparser would refuse or misread.
    fn rewrite(self, stream_is_a_name: bool) -> Result<(Vec<TokenWithSpan>, Vec<Clause>)> {
        let (mut out, mut clauses) = (Vec::with_capacity(self.0.len()), Vec::new());
        // Where a LATERAL VIEW without column names ends: sqlparser would take the next keyword for one.
        let mut bare_view = None;
        let mut index = 0;
        while let Some(TokenWithSpan { token, span }) = self.0.get(index) {
            let mut put = |token: Token| out.push(TokenWithSpan { token, span: *span });
            if bare_view == Some(index) {
                put(name(String::new()));
            }
            if self.reads(index, "LATERAL VIEW") {
                let open = index + 3 + usize::from(self.reads(index + 2, "OUTER"));
                bare_view = Some(self.past_brackets(open) + 1)
                    .filter(|end| !self.is_name(*end) && !self.reads(*end, "AS"));
            }
            let in_from = is_any(self.before(index), "FROM JOIN");
            let (replacement, length) = match token {
                _ if self.reads(index, "IS DISTINCT FROM") => (operator("is distinct from"), 3),
                _ if self.reads(index, "IS NOT DISTINCT FROM") => (Token::Spaceship, 4),
                Token::Word(word) if word.keyword == Keyword::DIV => (operator("div"), 1),
                Token::ShiftRight if *self.at(index + 1) == Token::Gt && !self.closes_type(index + 2) => {
                    (operator(">>>"), 2)
                }
                Token::DoubleColon => {
                    let end = self.past_type(index + 1);
                    put(Token::DoubleColon);
                    (name(text_of(&self.0[index + 1..end])), end - index)
                }
                Token::Mul if self.reads(index + 1, "EXCEPT (") && !self.reads(index + 3, "SELECT") => {
                    let end = self.past_brackets(index + 2);
                    out.extend(join_paths(&self.0[index..end]));
                    index = end;
                    continue;
                }
                _ if in_from && !stream_is_a_name && self.reads(index, "STREAM") => {
                    match (self.at(index + 1), self.at(index + 3)) {
                        (Token::LParen, Token::RParen) => (self.at(index + 2).clone(), 4),
                        _ if self.is_name(index + 1) => (self.at(index + 1).clone(), 2),
                        _ => (token.clone(), 1),
                    }
                }
                _ if self.reads(index, "WATERMARK") && self.follows_operand(index) => {
                    if let Some((clause, end)) = self.watermark_clause(index) {
                        if clause.alias == span.start {
                            put(name(String::new()));
                        }
                        clauses.push(clause);
                        index = end;
                        continue;
                    }
                    (token.clone(), 1)
                }
                _ if let Some(message) = self.objection(index) => return Err(error_at(span.start, message)),
                _ => (token.clone(), 1),
            };
            let span = Span::new(span.start, self.0[index + length - 1].span.end);
            out.push(TokenWithSpan { token: replacement, span });
            index += length;
        }
        Ok((out, clauses))
    }

    /// Refuses by name the clauses whose own words would otherwise be a syntax error.
    fn objection(&self, index: usize) -> Option<&'static str> {
        let starts = |word| {
            self.reads(index, word)
                && self.follows_operand(index)
                && is_any(self.at(index + 1), "( INCLUDE EXCLUDE")
        };
        let is_over = self.reads(index, "OVER") && is_any(self.before(index), ") NULLS");
        Some(match (self.at(index), self.at(index + 1)) {
            (Token::Pipe, Token::Gt) => "the pipe operator `|>` is not supported; use steps",
            _ if starts("TABLESAMPLE") => "TABLESAMPLE is not supported; filter with rand()",
            _ if starts("PIVOT") => "PIVOT is not supported; use aggregates with FILTER",
            _ if starts("UNPIVOT") => "UNPIVOT is not supported; use stack()",
            _ if is_over && self.starts_operand(index + 1) => {
                "window functions (OVER) are not supported, as the rows of a stream have no end; \
                 group by a time window(), or use transformWithState"
            }
            _ => return None,
        })
    }

    /// Whether what stands at `index` shows the `>`s before it to be the end of a type.
    fn closes_type(&self, index: usize) -> bool {
        matches!(self.at(index), Token::RParen | Token::Comma | Token::Gt | Token::ShiftRight)
    }

    /// The clause at `start` and the index after it. Its relation is given an empty alias if it has none.
    fn watermark_clause(&self, start: usize) -> Option<(Clause, usize)> {
        let stop =
            |index: &usize| self.reads(*index, "DELAY OF") || is_any(self.at(*index), "WATERMARK SELECT");
        let delay = (start + 2..self.0.len()).find(stop).filter(|index| self.reads(*index, "DELAY"))?;
        let end = self.past_interval(delay + 2);
        let alias = end + usize::from(self.reads(end, "AS"));
        let clause = Clause {
            alias: self.0[if self.is_name(alias) { alias } else { start }].span.start,
            column: self.0[start + 1..delay].to_vec(),
            delay: self.0[delay + 2..end].to_vec(),
        };
        Some((clause, end))
    }
}

/// Makes each `a.b` one word.
fn join_paths(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut joined: Vec<TokenWithSpan> = Vec::new();
    for token in tokens {
        if let [.., path, period] = &mut joined[..]
            && let (Token::Word(path), Token::Period, Token::Word(part)) =
                (&mut path.token, &period.token, &token.token)
        {
            path.value.push(PATH_SEPARATOR);
            path.value += &part.value;
            joined.pop();
        } else {
            joined.push(token.clone());
        }
    }
    joined
}

/// The tokens of a type as text again, for the reader of schemas.
pub fn text_of(tokens: &[TokenWithSpan]) -> String {
    let show = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_some() => format!("`{}`", word.value.replace('`', "``")),
        Token::CustomBinaryOperator(text) => text.clone(),
        other => other.to_string(),
    };
    tokens.iter().map(show).collect::<Vec<_>>().join(" ")
}
