//! Checks a query's params against those that the function declares.

use serde_json::Value;
use wasmill_model::{Result, query::Params, refuse, suggest};

use crate::FunctionInfo;

/// The params as a JSON object, each of its declared type.
pub fn to_json(function: &FunctionInfo, given: &Params) -> Result<String> {
    let FunctionInfo { name, params: declared, .. } = function;
    let mut params = Params::new();
    for (key, value) in given {
        let Some(param) = declared.iter().find(|param| param.name == *key) else {
            if !declared.iter().any(|param| param.name == "*") {
                let hint = suggest::hint(key, declared.iter().map(|param| &*param.name));
                refuse!("function `{name}` has no param `{key}`; {hint}");
            }
            params.insert(key.clone(), value.clone());
            continue;
        };
        if value.is_null() {
            continue;
        }
        // The value may be a secret, so the message leaves it out.
        let Some(value) = convert(value, &param.type_name) else {
            refuse!("param `{key}` of function `{name}` must be of the type {}", param.type_name);
        };
        params.insert(key.clone(), value);
    }
    if let Some(param) = declared.iter().find(|param| param.required && !params.contains_key(&param.name)) {
        refuse!(
            "function `{name}` needs the param `{}` ({}); add it to `params`",
            param.name,
            param.type_name
        );
    }
    Ok(Value::Object(params).to_string())
}

/// Variables and secrets are always text, and YAML reads some text as numbers, so both convert.
fn convert(value: &Value, type_name: &str) -> Option<Value> {
    let parsed = || match value {
        Value::String(text) => serde_json::from_str(text).ok(),
        other => Some(other.clone()),
    };
    match (type_name, value) {
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("string", _) => value.is_string().then(|| value.clone()),
        ("integer", _) => parsed().filter(Value::is_i64),
        ("number", _) => parsed().filter(Value::is_number),
        ("boolean", _) => parsed().filter(Value::is_boolean),
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_converts_only_when_it_means_the_same() {
        assert_eq!(convert(&json!("12"), "integer"), Some(json!(12)));
        assert_eq!(convert(&json!("true"), "boolean"), Some(json!(true)));
        assert_eq!(convert(&json!(7), "string"), Some(json!("7")));
        assert_eq!(convert(&json!("[1]"), "json"), Some(json!("[1]")));
        assert_eq!(convert(&json!(1.5), "integer"), None);
        assert_eq!(convert(&json!("many"), "number"), None);
        assert_eq!(convert(&json!([1]), "string"), None);
    }
}
