//! The names that Spark gives to columns that have no alias, such as `count(1)` and `(a + 1)`.

use arrow::datatypes::DataType;
use wasmill_expr::{CastMode, Expr, Value, cast};
use wasmill_model::{Zone, types};

use super::{Call, Kind, Subquery, Term, literal::Literal};

/// The name of `CASE x` repeats `x` for each WHEN, so nested ones would multiply.
const LONGEST_NAME: usize = 1000;

/// Arguments that Spark fills in and shows: the function, how many were given, and the rest.
const DEFAULTS: &[(&str, usize, &str)] = &[
    ("round", 1, "0"),
    ("bround", 1, "0"),
    ("split", 2, "-1"),
    ("substring", 2, "2147483647"),
    ("substr", 2, "2147483647"),
    ("sort_array", 1, "true"),
    ("regexp_extract", 2, "1"),
    ("regexp_extract_all", 2, "1"),
    ("regexp_replace", 3, "1"),
    ("replace", 2, ""),
    ("locate", 2, "1"),
    ("lpad", 2, " "),
    ("rpad", 2, " "),
    ("months_between", 2, "true"),
    ("from_unixtime", 1, "yyyy-MM-dd HH:mm:ss"),
    ("unix_timestamp", 1, "yyyy-MM-dd HH:mm:ss"),
    ("percentile", 2, "1"),
    ("percentile_approx", 2, "10000"),
    ("approx_percentile", 2, "10000"),
];

/// Functions that Spark shows in capitals.
const CAPITALS: &str =
    "acos asin atan atan2 cbrt ceil cos cosh degrees exp floor log10 log2 radians sin sinh sqrt tan tanh";

pub struct Namer<'a> {
    /// Whether a name's first part is a relation, which is not shown.
    pub is_qualified: &'a dyn Fn(&[String]) -> bool,
}

impl Namer<'_> {
    pub fn column(&self, term: &Term) -> String {
        match (&term.kind, term.function()) {
            (Kind::Name(parts), _) => parts[parts.len() - 1].clone(),
            (_, Some(name @ ("window" | "session_window"))) => name.into(),
            (Kind::Cast { .. }, _) if is_cast_column(term) => self.column(&term.operands[0]),
            _ => self.text(term),
        }
    }

    fn text(&self, term: &Term) -> String {
        let mut text = self.whole_text(term);
        text.truncate(text.floor_char_boundary(LONGEST_NAME));
        text
    }

    fn whole_text(&self, term: &Term) -> String {
        let parts: Vec<String> = term.operands.iter().map(|operand| self.text(operand)).collect();
        match &term.kind {
            Kind::Name(path) => path[usize::from((self.is_qualified)(path))..].join("."),
            Kind::Literal(literal) => literal_text(literal),
            Kind::Operator(operator) => operator_text(operator, &parts),
            Kind::Call(call) => self.call(call, parts),
            Kind::Case { subject } => {
                let (subject, rest) = parts.split_at(usize::from(*subject));
                let branch = |pair: &[String]| match (pair, subject) {
                    ([when, then], [subject]) => format!(" WHEN ({subject} = {when}) THEN {then}"),
                    ([when, then], _) => format!(" WHEN {when} THEN {then}"),
                    _ => format!(" ELSE {}", pair[0]),
                };
                format!("CASE{} END", rest.chunks(2).map(branch).collect::<String>())
            }
            Kind::Cast { to, lenient, .. } => {
                format!(
                    "{}CAST({} AS {})",
                    if *lenient { "TRY_" } else { "" },
                    parts[0],
                    types::type_name(to)
                )
            }
            Kind::Field(name) => format!("{}.{name}", parts[0]),
            Kind::Lambda(names) => format!("lambdafunction({}, {})", parts[0], names.join(", ")),
            Kind::Star(_) => "1".into(),
            Kind::Named(name) => format!("{} AS {name}", parts[0]),
            Kind::Subquery(Subquery::Scalar, _) => "scalarsubquery()".into(),
            Kind::Subquery(Subquery::Exists, _) => "exists()".into(),
            Kind::Subquery(Subquery::In, _) => format!("({} IN (listquery()))", parts.join(", ")),
        }
    }

    fn call(&self, call: &Call, mut parts: Vec<String>) -> String {
        let name = call.name.as_str();
        if let Some(module) = &call.module {
            return format!("{module}.{name}({})", parts.join(", "));
        }
        let default = DEFAULTS.iter().find(|(function, given, _)| (*function, *given) == (name, parts.len()));
        parts.extend(default.map(|(.., rest)| rest.to_string()));
        if matches!(name, "from_json" | "to_json" | "from_csv" | "to_csv" | "first" | "last") {
            parts.truncate(1);
        }
        let (distinct, arguments) = (if call.distinct { "DISTINCT " } else { "" }, parts.join(", "));
        let text = match name {
            "if" => format!("(IF({arguments}))"),
            "extract" => format!("extract({})", parts.join(" FROM ")),
            _ if CAPITALS.split(' ').any(|known| known == name) => {
                format!("{}({arguments})", name.to_uppercase())
            }
            _ => format!("{name}({distinct}{arguments})"),
        };
        match &call.filter {
            Some(filter) => format!("{text} FILTER (WHERE {})", self.text(filter)),
            None => text,
        }
    }
}

fn is_cast_column(term: &Term) -> bool {
    match term.kind {
        Kind::Cast { .. } => is_cast_column(&term.operands[0]),
        _ => matches!(term.kind, Kind::Name(_)),
    }
}

fn operator_text(operator: &str, parts: &[String]) -> String {
    let upper = operator.to_uppercase();
    let nest = |join: &dyn Fn(String, &String) -> String| parts[1..].iter().fold(parts[0].clone(), join);
    match (operator, parts) {
        ("is null" | "is not null", [value]) => format!("({value} {upper})"),
        ("~", [value]) => format!("~{value}"),
        (_, [value]) => format!("({upper} {value})"),
        ("[]", [value, index]) => format!("{value}[{index}]"),
        ("in", [value, list @ ..]) => format!("({value} IN ({}))", list.join(", ")),
        ("like", [value, pattern, ..]) => format!("{value} LIKE {pattern}"),
        ("between" | "ilike", _) => format!("{operator}({})", parts.join(", ")),
        ("rlike", _) => format!("RLIKE({})", parts.join(", ")),
        // Spark nests these to the left, which for a long chain would take quadratic time.
        (_, [first, .., last]) if parts.len() > 100 => format!("({first} {upper} … {upper} {last})"),
        ("||", _) => nest(&|left, right| format!("concat({left}, {right})")),
        ("and" | "or", _) => nest(&|left, right| format!("({left} {upper} {right})")),
        _ => nest(&|left, right| format!("({left} {operator} {right})")),
    }
}

fn literal_text(literal: &Literal) -> String {
    match literal {
        Literal::Bytes(bytes) => format!("X'{}'", hex::encode_upper(bytes)),
        Literal::Time(data_type, text) => format!("{} '{text}'", types::type_name(data_type)),
        _ => {
            let text = literal
                .bind(Zone::UTC)
                .and_then(|value| cast(value, &DataType::Utf8, CastMode::Try, Zone::UTC));
            match text.as_ref().ok().and_then(Expr::constant) {
                Some(Value::Str(text)) => text.into(),
                _ => "NULL".into(),
            }
        }
    }
}
