//! Spark's grammar, as far as it differs from what sqlparser reads by itself.

use std::cell::{Cell, RefCell};

use sqlparser::{
    ast::{self, CastKind, Expr, Ident, ObjectName, UnaryOperator, Value},
    dialect::{Dialect, Precedence},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

use super::{
    literal,
    tokens::{is_any, text_of},
};

type Parsed<T = Expr> = Result<T, ParserError>;

/// sqlparser backtracks, which on faulty nested input can take exponential time.
const ATTEMPTS_PER_TOKEN: usize = 32;

#[derive(Debug)]
pub struct Spark {
    attempts_left: Cell<usize>,
    furthest: RefCell<TokenWithSpan>,
}

impl Spark {
    pub fn new(tokens: usize) -> Self {
        Self {
            attempts_left: Cell::new(tokens * ATTEMPTS_PER_TOKEN + 1),
            furthest: RefCell::new(TokenWithSpan::new_eof()),
        }
    }

    /// The last token that any attempt reached.
    pub fn furthest(&self) -> TokenWithSpan {
        self.furthest.borrow().clone()
    }

    fn reach(&self, token: &TokenWithSpan) {
        if token.span.start > self.furthest.borrow().span.start {
            self.furthest.replace(token.clone());
        }
    }

    /// `None` leaves the expression to sqlparser.
    fn prefix(&self, parser: &mut Parser) -> Parsed<Option<Expr>> {
        let [first, second, third] = parser.peek_tokens_with_location();
        self.reach(&first);
        let Some(left) = self.attempts_left.get().checked_sub(1) else {
            return parser.expected("an expression", first);
        };
        self.attempts_left.set(left);
        let word = match &first.token {
            Token::Word(word) => word,
            Token::Tilde => {
                parser.advance_token();
                let expr = Box::new(parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp))?);
                return Ok(Some(Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr }));
            }
            _ => return Ok(None),
        };
        let is_call = second.token == Token::LParen;
        match word.keyword {
            Keyword::CASE | Keyword::NOT | Keyword::NULL | Keyword::TRUE | Keyword::FALSE => return Ok(None),
            Keyword::SELECT | Keyword::FROM | Keyword::WHERE | Keyword::GROUP | Keyword::ORDER => {
                return parser.expected("an expression", first);
            }
            _ if second.token == Token::Arrow => return Ok(None),
            _ => parser.advance_token(),
        }
        let name = word.to_ident(first.span);
        let is = |words| is_any(&first.token, words);
        let expr = match &second.token {
            _ if is("INTERVAL") && starts_interval(&second.token, &third.token) => interval(parser, name)?,
            Token::SingleQuotedString(text) if is("DATE TIMESTAMP TIMESTAMP_LTZ TIMESTAMP_NTZ TIME") => {
                parser.advance_token();
                typed(name, text.clone())
            }
            _ if !is_call => Expr::Identifier(name),
            _ if is("CAST") => cast(parser, CastKind::Cast)?,
            _ if is("TRY_CAST") => cast(parser, CastKind::TryCast)?,
            _ if is("EXISTS") && is_any(&third.token, "SELECT WITH VALUES") => {
                parser.parse_exists_expr(false)?
            }
            _ if is("STRUCT") => call(name, arguments(parser, aliased, "")?),
            _ if is("EXTRACT") => extract(parser, name)?,
            _ if is("TRIM") => trim(parser, name)?,
            _ if is("SUBSTRING SUBSTR OVERLAY") => {
                call(name, arguments(parser, |parser| parser.parse_expr(), "FROM FOR PLACING")?)
            }
            _ if is("POSITION") => call(name, arguments(parser, before_in, "IN")?),
            _ => parser.parse_function(ObjectName::from(vec![name]))?,
        };
        Ok(Some(expr))
    }
}

macro_rules! supports {
    ($($feature:ident),*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

const PREDICATE: u8 = 19;

impl Dialect for Spark {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    supports!(
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_cross_join_constraint,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_values_as_table_factor,
        supports_window_function_null_treatment_arg
    );

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        self.prefix(parser).transpose()
    }

    /// sqlparser would take a failed `CASE` or `NOT` for a column's name.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::CASE | Keyword::NOT)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        let next = parser.peek_token_ref();
        self.reach(next);
        let level = |level| self.prec_value(level);
        Some(Ok(match &next.token {
            Token::StringConcat => level(Precedence::PlusMinus),
            Token::ShiftLeft | Token::ShiftRight => level(Precedence::Xor),
            Token::CustomBinaryOperator(text) => match text.as_str() {
                "div" => level(Precedence::MulDivModOp),
                ">>>" => level(Precedence::Xor),
                _ => PREDICATE,
            },
            Token::Arrow => self.prec_unknown(),
            _ => return None,
        }))
    }
}

fn call(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| ast::FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(ast::Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

fn text(value: String) -> Expr {
    Expr::value(Value::SingleQuotedString(value))
}

fn typed(prefix: Ident, value: String) -> Expr {
    Expr::Prefixed { prefix, value: Box::new(text(value)) }
}

fn eat(parser: &mut Parser, words: &str) -> bool {
    let found = is_any(&parser.peek_token_ref().token, words);
    if found {
        parser.advance_token();
    }
    found
}

/// Arguments in brackets, between which stand commas or these words.
fn arguments(parser: &mut Parser, argument: fn(&mut Parser) -> Parsed, words: &str) -> Parsed<Vec<Expr>> {
    parser.expect_token(&Token::LParen)?;
    let mut found = Vec::new();
    if parser.consume_token(&Token::RParen) {
        return Ok(found);
    }
    while found.is_empty() || parser.consume_token(&Token::Comma) || eat(parser, words) {
        found.push(argument(parser)?);
    }
    parser.expect_token(&Token::RParen).map(|_| found)
}

fn before_in(parser: &mut Parser) -> Parsed {
    parser.parse_subexpr(PREDICATE + 1)
}

fn aliased(parser: &mut Parser) -> Parsed {
    let expr = parser.parse_wildcard_expr()?;
    if eat(parser, "AS") || matches!(parser.peek_token_ref().token, Token::Word(_)) {
        return Ok(Expr::Named { expr: Box::new(expr), name: parser.parse_identifier()? });
    }
    Ok(expr)
}

/// The type is kept as text, for the reader of schemas.
fn cast(parser: &mut Parser, kind: CastKind) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_keyword_is(Keyword::AS)?;
    let span = parser.peek_token_ref().span;
    let (mut tokens, mut depth) = (Vec::new(), 0);
    loop {
        let next = parser.next_token();
        match next.token {
            Token::RParen if depth == 0 => break,
            Token::RParen => depth -= 1,
            Token::LParen => depth += 1,
            Token::EOF => return parser.expected(")", next),
            _ => {}
        }
        tokens.push(next);
    }
    let name = ObjectName::from(vec![Ident::with_span(span, text_of(&tokens))]);
    Ok(Expr::Cast {
        kind,
        expr,
        data_type: ast::DataType::Custom(name, Vec::new()),
        array: false,
        format: None,
    })
}

fn extract(parser: &mut Parser, name: Ident) -> Parsed {
    let mut found = arguments(parser, |parser| parser.parse_expr(), "FROM")?;
    if let Some(Expr::Identifier(field)) = found.first() {
        found[0] = text(field.value.clone());
    }
    Ok(call(name, found))
}

/// `trim(LEADING x FROM s)` is `ltrim(x, s)`.
fn trim(parser: &mut Parser, mut name: Ident) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    for (side, function) in [("BOTH", "trim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")] {
        if parser.peek_nth_token_ref(1).token != Token::RParen && eat(parser, side) {
            name.value = function.into();
        }
    }
    eat(parser, "FROM");
    let mut found = vec![parser.parse_expr()?];
    if parser.consume_token(&Token::Comma) || eat(parser, "FROM") {
        found.push(parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen).map(|_| call(name, found))
}

fn starts_interval(first: &Token, second: &Token) -> bool {
    let is_value = |token: &Token| matches!(token, Token::Number(..) | Token::SingleQuotedString(_));
    is_value(first) || (matches!(first, Token::Minus | Token::Plus) && is_value(second))
}

fn unit(token: &Token) -> Option<String> {
    match token {
        Token::Word(word) if literal::is_unit(&word.value) => Some(word.value.to_lowercase()),
        _ => None,
    }
}

/// Every form becomes the text of `INTERVAL '1 hour 30 minutes'`, but for `'1:30' HOUR TO MINUTE`,
/// whose units join the prefix.
fn interval(parser: &mut Parser, mut prefix: Ident) -> Parsed {
    let mut parts = Vec::new();
    loop {
        let signed = matches!(parser.peek_token_ref().token, Token::Minus | Token::Plus);
        let [value, first, to, last] =
            [0, 1, 2, 3].map(|n| parser.peek_nth_token(n + usize::from(signed)).token);
        let negative = signed && parser.peek_token_ref().token == Token::Minus;
        let quoted = matches!(value, Token::SingleQuotedString(_));
        let (Token::Number(text, _) | Token::SingleQuotedString(text)) = value else { break };
        let text = match (negative, text.trim().strip_prefix('-')) {
            (false, _) => text,
            (true, Some(positive)) => positive.into(),
            (true, None) => format!("-{}", text.trim().trim_start_matches('+')),
        };
        let mut take = |count: usize| (0..count + usize::from(signed)).for_each(|_| parser.advance_token());
        match (unit(&first), unit(&last).filter(|_| is_any(&to, "TO"))) {
            (Some(first), Some(last)) if parts.is_empty() => {
                take(4);
                prefix.value = format!("interval {first} {last}");
                return Ok(typed(prefix, text));
            }
            (Some(unit), _) => {
                take(2);
                parts.push(format!("{text} {unit}"));
            }
            (None, _) if !parts.is_empty() => break,
            (None, _) if !signed && quoted => {
                take(1);
                return Ok(typed(prefix, text));
            }
            // A column called `interval`, as in `interval - 1`.
            (None, _) => return Ok(Expr::Identifier(prefix)),
        }
    }
    Ok(typed(prefix, parts.join(" ")))
}
