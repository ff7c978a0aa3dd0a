//! LIKE and ILIKE.

use std::sync::Arc;

use arrow::{
    array::ArrayRef,
    compute::kernels::comparison,
    datatypes::DataType::{Boolean, Utf8},
};
use wasmill_model::{Error, Result, Zone};

use crate::{
    Call, Expr, Value,
    coerce::implicit,
    kernel::{Args, Operand},
};

/// The escape character is a backslash unless another is given.
pub fn like(value: Expr, pattern: Expr, escape: Option<char>, ignore_case: bool, zone: Zone) -> Result<Expr> {
    let (value, pattern) = (implicit("LIKE", value, &Utf8, zone)?, implicit("LIKE", pattern, &Utf8, zone)?);
    let escape = escape.unwrap_or('\\');
    if let Some(Value::Str(text)) = pattern.constant() {
        respell(&text, escape, &mut String::new())?;
    }
    let pattern =
        Call::new("like_pattern", vec![pattern, Expr::string(&escape.to_string())], Utf8, move |args| {
            args.write(&mut |row, out| respell(row.str(0), escape, out))
        });
    let name = if ignore_case { "ilike" } else { "like" };
    let matches = if ignore_case { comparison::ilike } else { comparison::like };
    let kernel = move |args: &Args| {
        Ok(Arc::new(matches(&Operand(&args.columns[0]), &Operand(&args.columns[1]))?) as ArrayRef)
    };
    Ok(Call::new(name, vec![value, pattern.fold()], Boolean, kernel).fold())
}

/// Checks a pattern's escapes, and writes them with the backslash that Arrow expects.
fn respell(pattern: &str, escape: char, out: &mut String) -> Result<()> {
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        let is_escaped = next == escape;
        let plain =
            if is_escaped { chars.next().filter(|c| ['%', '_', escape].contains(c)) } else { Some(next) };
        let plain = plain.ok_or_else(|| {
            Error::invalid(format!(
                "in the LIKE pattern '{pattern}', `{escape}` must come before `%`, `_` or itself; double it to \
                 match it"
            ))
        })?;
        if plain == '\\' || (is_escaped && matches!(plain, '%' | '_')) {
            out.push('\\');
        }
        out.push(plain);
    }
    Ok(())
}
