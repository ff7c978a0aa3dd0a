//! From sqlparser's expressions to [`Term`]s. Whatever is not carried over is refused by name.

use std::rc::Rc;

use sqlparser::{
    ast::{
        self, AccessExpr, BinaryOperator, CastKind, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr,
        FunctionArgumentClause, FunctionArguments, NullTreatment, ObjectName, Spanned, Subscript,
        UnaryOperator, Value,
    },
    tokenizer::Location,
};
use wasmill_model::{Result, types};

use super::{
    Call, Kind, MAX_DEPTH, Subquery, Term, error_at,
    literal::{self, Literal},
    locate, too_deep,
};

/// Functions whose first argument may be a bare unit, as in `timestampadd(HOUR, 1, ts)`.
const TAKE_A_UNIT: [&str; 7] =
    ["timestampadd", "timestampdiff", "timediff", "dateadd", "date_add", "datediff", "date_diff"];

const MAX_REPEATED_BYTES: usize = 200_000;

pub fn lower(expr: &Expr) -> Result<Term> {
    Lower { depth: 0 }.term(expr)
}

/// A function in FROM, as a call.
pub fn table_function(name: &ObjectName, arguments: &[FunctionArg]) -> Result<Term> {
    Lower { depth: 0 }.call(name, arguments, Call::default())
}

#[derive(Clone, Copy)]
struct Lower {
    depth: usize,
}

fn over(kind: Kind, operands: Vec<Term>) -> Term {
    let at = operands.first().map_or(Location::empty(), |first| first.at);
    Term::new(kind, operands, at)
}

fn negate_if(negated: bool, term: Term) -> Term {
    if negated { over(Kind::Operator("not"), vec![term]) } else { term }
}

fn constant(literal: Result<Literal>, at: Location) -> Result<Term> {
    literal
        .map(|literal| Term::new(Kind::Literal(literal), Vec::new(), at))
        .map_err(|error| locate(error, at))
}

pub fn path(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()
}

fn unsupported<T>(expr: &(impl Spanned + ToString)) -> Result<T> {
    let text: String = expr.to_string().chars().take(60).collect();
    Err(error_at(expr.span().start, format!("`{text}` is not supported; rewrite it with Spark's functions")))
}

fn spelling(operator: &BinaryOperator) -> Option<&'static str> {
    let known = ["+", "-", "*", "/", "%", "div", "||", "&", "|", "^", "<<", ">>", ">>>"];
    let comparisons = ["=", "<>", "<", "<=", ">", ">=", "<=>", "is distinct from", "and", "or"];
    let text = operator.to_string();
    known.into_iter().chain(comparisons).find(|known| known.eq_ignore_ascii_case(&text))
}

impl Lower {
    fn deeper(self) -> Result<Self> {
        if self.depth < MAX_DEPTH { Ok(Self { depth: self.depth + 1 }) } else { Err(too_deep()) }
    }

    fn terms<'a>(self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.term(expr)).collect()
    }

    fn operator(self, name: &'static str, operands: &[&Expr]) -> Result<Term> {
        Ok(over(Kind::Operator(name), self.terms(operands.iter().copied())?))
    }

    fn term(self, expr: &Expr) -> Result<Term> {
        let inner = self.deeper()?;
        let name = |parts: &[ast::Ident]| {
            let names = parts.iter().map(|part| part.value.clone()).collect();
            Ok(Term::new(Kind::Name(names), Vec::new(), parts[0].span.start))
        };
        match expr {
            Expr::Identifier(part) => name(std::slice::from_ref(part)),
            Expr::CompoundIdentifier(parts) => name(parts),
            Expr::CompoundFieldAccess { root, access_chain } => inner.access(root, access_chain),
            Expr::Nested(expr) => inner.term(expr),
            Expr::Value(value) => match &value.value {
                Value::Null => constant(Ok(Literal::Null), value.span.start),
                Value::Boolean(truth) => constant(Ok(Literal::Boolean(*truth)), value.span.start),
                Value::Number(text, _) => constant(literal::number(text), value.span.start),
                Value::SingleQuotedString(text) => {
                    constant(Ok(Literal::Text(text.clone())), value.span.start)
                }
                Value::HexStringLiteral(digits) => constant(literal::bytes(digits), value.span.start),
                _ => unsupported(expr),
            },
            Expr::Prefixed { prefix, value } => match &**value {
                Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => {
                    constant(literal::typed(&prefix.value, text), prefix.span.start)
                }
                _ => unsupported(expr),
            },
            Expr::UnaryOp { op, expr: operand } => match (op, &**operand) {
                // The sign belongs to the number: -2147483648 is an INT.
                (
                    UnaryOperator::Minus,
                    Expr::Value(ast::ValueWithSpan { value: Value::Number(text, _), span }),
                ) => constant(literal::number(&format!("-{text}")), span.start),
                (UnaryOperator::Minus, _) => inner.operator("-", &[operand]),
                (UnaryOperator::Plus, _) => inner.operator("+", &[operand]),
                (UnaryOperator::BitwiseNot, _) => inner.operator("~", &[operand]),
                (UnaryOperator::Not | UnaryOperator::BangNot, _) => inner.operator("not", &[operand]),
                _ => unsupported(expr),
            },
            Expr::BinaryOp { left, op, right } => match spelling(op) {
                Some(name @ ("and" | "or" | "||")) => inner.operator(name, &chain(expr, op)),
                Some("is distinct from") => Ok(negate_if(true, inner.operator("<=>", &[left, right])?)),
                Some("<>") => Ok(negate_if(true, inner.operator("=", &[left, right])?)),
                Some(name) => inner.operator(name, &[left, right]),
                None => unsupported(expr),
            },
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => inner.operator("is null", &[operand]),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => {
                inner.operator("is not null", &[operand])
            }
            Expr::IsTrue(operand) => inner.is(operand, true),
            Expr::IsFalse(operand) => inner.is(operand, false),
            Expr::IsNotTrue(operand) => Ok(negate_if(true, inner.is(operand, true)?)),
            Expr::IsNotFalse(operand) => Ok(negate_if(true, inner.is(operand, false)?)),
            Expr::InList { expr, list, negated } => {
                let operands = inner.terms(std::iter::once(&**expr).chain(list))?;
                Ok(negate_if(*negated, over(Kind::Operator("in"), operands)))
            }
            Expr::Between { expr, negated, low, high } => {
                Ok(negate_if(*negated, inner.operator("between", &[expr, low, high])?))
            }
            Expr::Like { negated, expr, pattern, escape_char, .. } => {
                inner.like("like", *negated, expr, pattern, escape_char)
            }
            Expr::ILike { negated, expr, pattern, escape_char, .. } => {
                inner.like("ilike", *negated, expr, pattern, escape_char)
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                Ok(negate_if(*negated, inner.operator("rlike", &[expr, pattern])?))
            }
            Expr::Cast { kind, expr, data_type: ast::DataType::Custom(name, _), .. } => {
                let text = path(name).concat();
                let to = types::parse_type(&text).map_err(|error| locate(error, name.span().start))?;
                Ok(over(
                    Kind::Cast {
                        to,
                        span: literal::interval_type(&text),
                        lenient: *kind == CastKind::TryCast,
                    },
                    vec![inner.term(expr)?],
                ))
            }
            Expr::Case { case_token, operand, conditions, else_result, .. } => {
                let branches = conditions.iter().flat_map(|branch| [&branch.condition, &branch.result]);
                let parts = operand.as_deref().into_iter().chain(branches).chain(else_result.as_deref());
                Ok(Term::new(
                    Kind::Case { subject: operand.is_some() },
                    inner.terms(parts)?,
                    case_token.0.span.start,
                ))
            }
            Expr::Function(function) => inner.function(function),
            Expr::Tuple(parts) => {
                Ok(over(Kind::Call(Call { name: "struct".into(), ..Call::default() }), inner.terms(parts)?))
            }
            Expr::Named { expr, name } => Ok(over(Kind::Named(name.value.clone()), vec![inner.term(expr)?])),
            Expr::Lambda(lambda) => {
                let names = lambda.params.iter().map(|parameter| parameter.name.value.clone()).collect();
                Ok(over(Kind::Lambda(names), vec![inner.term(&lambda.body)?]))
            }
            Expr::Subquery(query) => Ok(subquery(Subquery::Scalar, query, Vec::new())),
            Expr::Exists { subquery: query, negated } => {
                Ok(negate_if(*negated, subquery(Subquery::Exists, query, Vec::new())))
            }
            Expr::InSubquery { expr, subquery: query, negated } => {
                let values = match &**expr {
                    Expr::Tuple(parts) => inner.terms(parts)?,
                    single => vec![inner.term(single)?],
                };
                Ok(negate_if(*negated, subquery(Subquery::In, query, values)))
            }
            Expr::Collate { collation, .. } => {
                Err(error_at(collation.span().start, "COLLATE is not supported; compare with lower()"))
            }
            Expr::JsonAccess { value, .. } => Err(error_at(
                inner.term(value)?.at,
                "the `:` operator is not supported; use get_json_object()",
            )),
            _ => unsupported(expr),
        }
    }

    fn is(self, operand: &Expr, truth: bool) -> Result<Term> {
        let operand = self.term(operand)?;
        let truth = constant(Ok(Literal::Boolean(truth)), operand.at)?;
        Ok(over(Kind::Operator("<=>"), vec![operand, truth]))
    }

    fn access(mut self, root: &Expr, chain: &[AccessExpr]) -> Result<Term> {
        // `module.function(…)`, with more after it.
        let (mut term, chain) = match (root, chain) {
            (Expr::Identifier(module), [AccessExpr::Dot(Expr::Function(function)), rest @ ..]) => {
                let mut function = function.clone();
                function.name.0.insert(0, ast::ObjectNamePart::Identifier(module.clone()));
                (self.function(&function)?, rest)
            }
            _ => (self.term(root)?, chain),
        };
        for step in chain {
            self = self.deeper()?;
            match (step, &mut term.kind) {
                (AccessExpr::Dot(Expr::Identifier(part)), Kind::Name(parts)) => {
                    parts.push(part.value.clone())
                }
                (AccessExpr::Dot(Expr::Identifier(part)), _) => {
                    term = over(Kind::Field(part.value.clone()), vec![term])
                }
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    term = over(Kind::Operator("[]"), vec![term, self.term(index)?]);
                }
                _ => return unsupported(step),
            }
        }
        Ok(term)
    }

    fn like(
        self,
        name: &'static str,
        negated: bool,
        subject: &Expr,
        pattern: &Expr,
        escape: &Option<ast::ValueWithSpan>,
    ) -> Result<Term> {
        let (written, subject, pattern) = (subject, self.term(subject)?, self.term(pattern)?);
        let escape = escape.clone().map(|escape| self.term(&Expr::Value(escape))).transpose()?;
        let test = |pattern: Term| {
            let operands = [subject.clone(), pattern].into_iter().chain(escape.clone()).collect();
            negate_if(negated, over(Kind::Operator(name), operands))
        };
        let quantifier = match pattern.function() {
            Some("any" | "some") => "or",
            Some("all") => "and",
            _ => return Ok(test(pattern)),
        };
        // The subject is repeated for each pattern, so nesting would multiply.
        if pattern.operands.is_empty()
            || written.to_string().len() * pattern.operands.len() > MAX_REPEATED_BYTES
            || subject.any(&|part| matches!(part.kind, Kind::Operator("like" | "ilike")))
        {
            return Err(error_at(
                pattern.at,
                "LIKE ANY and LIKE ALL take a plain value and at least one pattern",
            ));
        }
        Ok(over(Kind::Operator(quantifier), pattern.operands.into_iter().map(test).collect()))
    }

    fn function(self, function: &ast::Function) -> Result<Term> {
        let refuse = |message: &str| Err(error_at(function.name.span().start, message));
        let FunctionArguments::List(list) = &function.args else { return unsupported(function) };
        let mut nulls = function.null_treatment;
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                other => return refuse(&format!("`{other}` is not supported among a function's arguments")),
            }
        }
        let call = Call {
            distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            ignore_nulls: nulls == Some(NullTreatment::IgnoreNulls),
            filter: function.filter.as_ref().map(|filter| self.term(filter).map(Box::new)).transpose()?,
            ..Call::default()
        };
        let mut term = self.call(&function.name, &list.args, call)?;
        match (&function.within_group[..], term.function()) {
            ([], _) => {}
            ([key], Some("percentile_cont" | "percentile_disc")) if key.options.asc != Some(false) => {
                term.operands.insert(0, self.term(&key.expr)?);
            }
            _ => {
                return refuse(
                    "WITHIN GROUP is supported only for percentiles in ascending order; use sort_array()",
                );
            }
        }
        Ok(term)
    }

    fn call(self, name: &ObjectName, arguments: &[FunctionArg], mut call: Call) -> Result<Term> {
        let at = name.span().start;
        match &path(name)[..] {
            [name] => call.name = name.to_lowercase(),
            [module, name] => (call.module, call.name) = (Some(module.clone()), name.clone()),
            _ => {
                return Err(error_at(
                    at,
                    format!("`{name}` is not a function; write `name` or `module.name`"),
                ));
            }
        }
        let star = |path| Ok(Term::new(Kind::Star(path), Vec::new(), at));
        let lower = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.term(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => star(Vec::new()),
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) => star(path(name)),
            _ => Err(error_at(at, "named arguments (`=>`) are not supported; give them in order")),
        };
        let mut operands = arguments.iter().map(lower).collect::<Result<Vec<_>>>()?;
        if let (None, [unit, _, _]) = (&call.module, &mut operands[..])
            && TAKE_A_UNIT.contains(&call.name.as_str())
            && let Some(word) = unit.simple_name()
        {
            unit.kind = Kind::Literal(Literal::Text(word.into()));
        }
        Ok(Term::new(Kind::Call(call), operands, at))
    }
}

/// The operands of `a OR b OR c …`, found without recursion, as generated SQL has thousands.
fn chain<'a>(mut expr: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

fn subquery(kind: Subquery, query: &ast::Query, operands: Vec<Term>) -> Term {
    let at = match &*query.body {
        ast::SetExpr::Select(select) => select.select_token.0.span.start,
        _ => Location::empty(),
    };
    Term::new(Kind::Subquery(kind, Rc::new(query.clone())), operands, at)
}
