//! From SQL text to a syntax tree.
//!
//! sqlparser does the parsing. [`tokens`] first settles what Spark's lexer does differently,
//! [`dialect`] supplies Spark's precedence and special forms, and [`lower`] turns each of
//! sqlparser's expressions into a small [`Term`].

mod dialect;
pub mod literal;
mod lower;
pub mod naming;
mod term;
mod tokens;

use std::collections::HashMap;

use sqlparser::{
    ast::{self, Query},
    parser::{Parser, ParserError},
    tokenizer::{Location, Token, TokenWithSpan},
};
use wasmill_model::{Error, Result, refuse};

use self::dialect::Spark;
pub use self::{
    lower::{lower, path, table_function},
    term::{Call, Kind, Subquery, Term},
    tokens::PATH_SEPARATOR,
};

/// How deep expressions and queries may nest. Evaluation recurses, on threads with ordinary stacks.
pub const MAX_DEPTH: usize = 200;

pub struct Statement {
    pub query: Box<Query>,
    /// Each WATERMARK clause, by where the alias of its relation starts.
    pub watermarks: HashMap<Location, WatermarkClause>,
}

pub struct WatermarkClause {
    pub column: ast::SelectItem,
    pub delay: ast::Expr,
}

/// With `stream_is_a_name`, `FROM stream s` reads a view of that name rather than the view `s`.
pub fn parse(sql: &str, stream_is_a_name: bool) -> Result<Statement> {
    let (mut tokens, clauses) = tokens::read(sql, stream_is_a_name)?;
    while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
    let Some(first) = tokens.first() else { refuse!("the SQL is empty; write a SELECT query") };
    if first.token != Token::LParen && !tokens::is_any(&first.token, "SELECT WITH VALUES FROM") {
        let message =
            format!("only queries can be run, and this starts with `{}`; write a SELECT", first.token);
        return Err(error_at(first.span.start, message));
    }
    let query = parse_all(tokens, |parser| parser.parse_query())?;
    let mut watermarks = HashMap::new();
    for clause in clauses {
        let column = parse_all(clause.column, |parser| parser.parse_select_item())?;
        let delay = parse_all(clause.delay, |parser| parser.parse_expr())?;
        watermarks.insert(clause.alias, WatermarkClause { column, delay });
    }
    Ok(Statement { query, watermarks })
}

/// One expression that stands alone in a field of the query file.
pub fn parse_expression(sql: &str) -> Result<Term> {
    let (tokens, clauses) = tokens::read(sql, true)?;
    if tokens.is_empty() || !clauses.is_empty() {
        refuse!("`{sql}` is not a condition; write one such as `op = 'd'`");
    }
    lower(&parse_all(tokens, |parser| parser.parse_expr())?)
}

fn parse_all<T>(tokens: Vec<TokenWithSpan>, rule: fn(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    let end = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
    let dialect = Spark::new(tokens.len());
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    let parsed = rule(&mut parser).and_then(|parsed| match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(parsed),
        next => parser.expected_ref("the end of the query", next),
    });
    parsed.map_err(|error| {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return too_deep().at(1, 1);
        };
        let (message, at) = split_location(&text).unwrap_or((&text, end));
        // sqlparser backtracks out of a faulty subquery, and then blames its first word.
        let furthest = dialect.furthest();
        if furthest.span.start > at {
            return error_at(furthest.span.start, format!("syntax error at or after `{}`", furthest.token));
        }
        let message = message.replace("Expected: ", "expected ").replace(", found: ", " but found ");
        error_at(at, format!("syntax error: {}", message.replace("found EOF", "found the end")))
    })
}

/// sqlparser gives an error's place only as the end of its text.
fn split_location(text: &str) -> Option<(&str, Location)> {
    let (message, place) = text.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
}

pub fn too_deep() -> Error {
    Error::invalid(format!("the SQL is nested more than {MAX_DEPTH} deep; split it into several steps"))
}

pub fn error_at(at: Location, message: impl std::fmt::Display) -> Error {
    locate(Error::invalid(message), at)
}

/// Gives an error its place, unless it has a more exact one.
pub fn locate(error: Error, at: Location) -> Error {
    if at.line == 0 { error } else { error.at(at.line, at.column) }
}
