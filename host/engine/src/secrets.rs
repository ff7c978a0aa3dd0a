//! Keeps the values of a query's secrets out of everything that it says.

use std::collections::BTreeMap;

use wasmill_model::Error;

#[derive(Clone, Default)]
pub struct Secrets {
    /// Each form of a value with the secret's name, longest first.
    forms: Vec<(String, String)>,
    values: BTreeMap<String, String>,
}

impl Secrets {
    pub fn add(&mut self, name: &str, value: &str) {
        self.values.insert(name.into(), value.into());
        // A value also turns up inside JSON.
        let quoted = serde_json::Value::from(value).to_string();
        let forms = [value, &quoted[1..quoted.len() - 1], value.trim()];
        self.forms
            .extend(forms.into_iter().filter(|form| !form.is_empty()).map(|form| (form.into(), name.into())));
        self.forms.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        self.forms.dedup();
    }

    /// By name.
    pub(crate) fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub fn hide(&self, text: &str) -> String {
        if self.forms.iter().all(|(form, _)| !text.contains(form)) {
            return text.into();
        }
        let (mut hidden, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            match self.forms.iter().find(|(form, _)| rest.starts_with(form)) {
                Some((form, name)) => {
                    hidden += &format!("${{secret:{name}}}");
                    rest = &rest[form.len()..];
                }
                None => {
                    hidden.push(first);
                    rest = &rest[first.len_utf8()..];
                }
            }
        }
        hidden
    }

    pub fn hide_in(&self, error: Error) -> Error {
        Error { message: self.hide(&error.message), ..error }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_hidden_plain_and_in_json() {
        let mut secrets = super::Secrets::default();
        secrets.add("A", "se\"t");
        secrets.add("B", "secret");
        assert_eq!(
            secrets.hide(r#"é se"t {"k":"se\"t"} secret"#),
            r#"é ${secret:A} {"k":"${secret:A}"} ${secret:B}"#
        );
    }
}
