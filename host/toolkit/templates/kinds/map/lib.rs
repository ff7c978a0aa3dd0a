use wasmill::{Params, Result, Row};

#[derive(Params)]
struct Limits {
    #[param(default = 100)]
    large: f64,
}

#[derive(Row)]
struct Classified {
    card: String,
    amount: f64,
    size: String,
}

/// Calls a payment small or large.
#[wasmill::map]
fn classify(card: String, amount: f64, params: &Limits) -> Result<Classified> {
    if amount < 0.0 {
        return Err("the amount is negative".into());
    }
    let size = if amount >= params.large { "large" } else { "small" };
    Ok(Classified { card, amount, size: size.into() })
}
